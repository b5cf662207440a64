//! `twinsor compare`, on files that NumPy and others wrote.

mod formats;
mod numbers;
mod paths;

use png::{BitDepth, ColorType};

use crate::Project;

/// A folder with the trees `g` and `c`, which the Python lines fill.
fn trees(lines: &str) -> Project {
    let project = Project::bare();
    project.write("make.py", format!("import numpy as np, zipfile\nx = np.arange(24, dtype='f4').reshape(2, 3, 4) / 7\n{lines}"));
    project.shell("mkdir g c && \"$PYTHON\" make.py").expect(0, &[]);
    project
}

fn pairs(files: &[(&str, &[u8], &[u8])]) -> Project {
    let project = Project::bare();
    for (name, golden, current) in files {
        project.write(&format!("g/{name}"), golden);
        project.write(&format!("c/{name}"), current);
    }
    project
}

#[test]
fn arrays_are_compared_by_value_however_they_are_stored() {
    let project = trees(
        "
for name in 'order bytes close far dtype shape'.split(): np.save(f'g/{name}', x)
np.save('c/order', np.asfortranarray(x)); np.save('c/bytes', x.astype('>f4')); np.save('c/close', x * np.float32(1 + 1e-6))
np.save('c/dtype', x.astype('i8')); np.save('c/shape', x.reshape(6, 4)); y = x.copy(); y[1, 2, 0] += 0.01; np.save('c/far', y)
np.savez('g/same', a=x, b=[1, 2]); np.savez_compressed('c/same', b=[1, 2], a=np.asfortranarray(x))
np.savez('g/keys', a=x, b=x); np.savez('c/keys', a=x, c=x)
np.save('g/big', np.array([2**63 + 1], 'u8')); np.save('c/big', np.array([2**63], 'u8'))",
    );
    let run =
        project.shell("PATH=/nowhere \"$(command -v twinsor)\" compare g c --json").expect(1, &[]);
    for name in ["order.npy", "bytes.npy", "same.npz"] {
        run.has(name, "exact", "");
    }
    run.has("close.npy", "close", "");
    run.has("far.npy", "different", "[1,2,0]");
    run.has("dtype.npy", "different", "is i64");
    run.has("shape.npy", "different", "f32[6, 4]");
    run.has("keys.npz", "different", "is missing");
    run.has("keys.npz", "different", "is extra");
    run.has("big.npy", "different", "");
    project.run("compare g/far.npy c/far.npy --atol 0.02").expect(0, &["1/1 identical"]);
    project.run("compare g/close.npy c/close.npy --rtol 0 --atol 0").expect(1, &[]);
}

#[test]
fn a_hostile_file_is_named_and_the_others_are_still_compared() {
    let project = trees(
        "
np.save('g/good', x); whole = open('g/good.npy', 'rb').read()
with zipfile.ZipFile('g/bomb.npz', 'w', zipfile.ZIP_DEFLATED, compresslevel=1) as z, z.open('a.npy', 'w') as f:
    for _ in range(300): f.write(bytes(1 << 20))
np.save('g/pickle', np.array([{}], object)); np.savez('g/cut', a=x)
files = {'cut.npy': whole[:-5], 'claims.npy': whole.replace(b'(2, 3, 4), }        ', b'(2, 3, 40000000000)}'), 'empty.npy': b'',
    'cut.npz': open('g/cut.npz', 'rb').read()[:-30], 'claims.safetensors': b'\\xff' * 7 + b'\\0{}', 'cut.png': b'\\x89PNG\\r\\n',
    'cut.json': b'{\"a\": [1, ', 'deep.json': b'[' * 100000, 'binary.txt': b'ab\\0\\0'}
for name, data in files.items(): open('g/' + name, 'wb').write(data)",
    );
    let run = project
        .shell("cp g/* c && mkfifo g/pipe.txt c/pipe.txt && twinsor compare g c --json")
        .expect(1, &[]);
    run.has("good.npy", "exact", "");
    for (name, cause) in [
        ("bomb.npz", "zip bomb"),
        ("pickle.npy", "pickled"),
        ("cut.npy", "holds 91"),
        ("claims.npy", "claims 960000000000"),
        ("empty.npy", "not an npy"),
        ("cut.npz", "cut short"),
        ("claims.safetensors", "longer than the file"),
        ("cut.png", "cut short"),
        ("cut.json", "cut short"),
        ("deep.json", "not JSON"),
        ("binary.txt", "not text"),
        ("pipe.txt", "not a regular file"),
    ] {
        run.has(name, "error", &format!("cannot read g/{name}"));
        run.has(name, "error", cause);
    }
}

#[test]
fn the_trees_must_mirror_each_other_unless_told_otherwise() {
    let project = pairs(&[
        ("same.bin", b"ab", b"ab"),
        ("logs/time.txt", b"1", b"2"),
        ("x.dump", b"1.0", b"1.0"),
    ]);
    project.write("g/missing.txt", "");
    project.write("c/deep/extra.txt", "");
    project.run("compare g c").expect(
        1,
        &[
            "missing: c/missing.txt",
            "extra: c/deep/extra.txt",
            "no adapter reads x.dump",
            "1/5 identical",
        ],
    );
    let excused =
        "compare g c --ignore missing.txt --ignore deep --soft 'logs/*' --adapter '*.dump=text'";
    project.run(excused).expect(0, &["KNOWN logs/time.txt", "2/2 identical", "1 known"]);
    project.run("compare g c --ignore '*'").expect(2, &["nothing was compared"]);
    project.run("compare g nowhere").expect(2, &["cannot read nowhere"]);
    project.run("compare g c/same.bin").expect(2, &["two folders, or two files"]);
}

#[test]
fn text_as_people_save_it_equals_the_clean_file() {
    let clean = "step 1: loss 1.0 nan -inf\nw=[0.333333,-2.5]\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = pairs(&[
        ("utf16.txt", clean.as_bytes(), &utf16),
        (
            "loose.txt",
            clean.as_bytes(),
            "\u{feff}step\t1:  loss 1.0E+00 NaN -Infinity \r\nw=[ 0.33333334, -2.50]\r\n\r\n"
                .as_bytes(),
        ),
        ("tabs.csv", b"a,\"b, c\"\n1.5,2\n", b"\"a\"\tb, c\r\n1.50\t2.0\r\n"),
        ("excel.csv", b"a,b\n1.5,2\n", b"a;b;\n  \n1,5;2;\n;;\n"),
        (
            "order.json",
            br#"{"a": [1.0, NaN], "b": {"c": "x"}}"#,
            b"{\"b\":{\"c\":\"\\u0078\"},\n\t\"a\":[1E+00,NaN]}",
        ),
        ("lines.jsonl", b"{\"a\": 1}\n{\"a\": 2}\n", b"{\"a\":1.0}\r\n{\"a\":2.0}"),
    ]);
    project.run("compare g c").expect(0, &["6/6 identical (0 bit for bit"]);
}

#[test]
fn text_that_differs_gets_its_place_and_a_diff() {
    let project = pairs(&[
        ("number.txt", b"a 0.5000001\nb 0.5\n", b"a 0.5\nb 0.6\n"),
        ("word.txt", b"layer1 ok\n", b"layer01 ok\n"),
        ("short.txt", b"1\n2\n3\n", b"1\n3\n"),
        ("cells.csv", b"1,,2\n", b"1,2,\n"),
        ("value.json", br#"{"a": {"b": [1, 2]}}"#, br#"{"a": {"b": [1, 3]}}"#),
        ("type.json", b"[1, [], null]", b"[\"1\", {}, 0]"),
        ("raw.bin", b"abcd", b"abXd"),
    ]);
    let wanted = [
        "first at line 2: current 0.6, golden 0.5",
        "   a 0.5000001\n  -b 0.5\n  +b 0.6",
        "has 2 lines where the golden has 3",
        "$.a.b[1]",
        "3 of 3 lines",
        "worst at [2]",
        "0/7",
    ];
    project.run("compare g c").expect(1, &wanted);
}

fn image(color: ColorType, data: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, 10, (data.len() / 10 / color.samples()) as u32);
    encoder.set_color(color);
    encoder.set_depth(BitDepth::Eight);
    encoder.write_header().unwrap().write_image_data(data).unwrap();
    bytes
}

#[test]
fn images_go_by_the_share_of_pixels_and_leave_a_diff() {
    let (grey, mut spotted) = (image(ColorType::Grayscale, &[9; 100]), [9; 300]);
    spotted[3 * 42 + 1] = 12;
    let opaque = image(ColorType::Rgba, &[9, 9, 9, 255].repeat(100));
    let project = pairs(&[
        ("same.png", &grey, &opaque),
        ("spot.png", &grey, &image(ColorType::Rgb, &spotted)),
    ]);
    project.run("compare g c").expect(1, &["1 of 100 pixels", "x=2 y=4", "1/2 identical"]);
    let diff = std::fs::read(project.path("reports/diffs/spot.png.diff.png")).unwrap();
    let mut pixels = [0; 300];
    png::Decoder::new(std::io::Cursor::new(diff))
        .read_info()
        .unwrap()
        .next_frame(&mut pixels)
        .unwrap();
    assert_eq!(
        pixels
            .chunks(3)
            .enumerate()
            .filter(|(_, rgb)| rgb[0] != rgb[1])
            .map(|(at, _)| at)
            .collect::<Vec<_>>(),
        [42]
    );
    project.run("compare g c --pixels 0.009").expect(1, &[]);
    project.run("compare g c --pixels 0.01").expect(0, &[]);
    project.run("compare g c --atol 3").expect(0, &[]);
}

#[test]
fn pairs_are_generated_and_each_adapter_has_its_own_tolerance() {
    let project = pairs(&[("a.csv", b"1.0", b"1.5")]);
    let pair = "[pairs.demo]\ngolden = 'g'\ncurrent = 'c'\ngolden_command = 'echo 1.0 | tee g/a.csv > g/a.txt'\ncurrent_command = ['sh', 'make.sh']\n";
    project.write("twinsor.toml", format!("[tolerance.adapter.csv]\natol = 1\n{pair}"));
    project.write("make.sh", "echo chatter; echo 1.5 | tee c/a.csv > c/a.txt");
    let run = project.shell("cd g && twinsor compare --json").expect(1, &[]);
    run.has("demo/a.csv", "close", "");
    run.has("demo/a.txt", "different", "");
    project.write("make.sh", "echo 1.0 | tee c/a.csv > c/a.txt");
    project.run("compare demo").expect(0, &["2/2 identical"]);
    project.write("make.sh", "exit 3");
    project.run("compare demo").expect(1, &["current_command failed"]);
    project.run("compare dmeo").expect(2, &["did you mean `demo`?"]);
}

#[test]
fn large_arrays_are_compared_in_little_memory() {
    let project = Project::bare();
    let make = "import numpy as np; x = np.linspace(-1, 1, 20_000_000, dtype='f4').reshape(4000, -1); \
        np.save('g', x); np.save('near', np.nextafter(x, 2)); x[3999, 7] += 1; x[2, 0] = np.nan; np.save('far', x)";
    project.shell(&format!("$PYTHON -c \"{make}\"")).expect(0, &[]);
    // Either file alone is larger than this.
    let compare =
        |file| project.shell(&format!("ulimit -d 76000; twinsor compare g.npy {file} --json"));
    project.shell("cp g.npy same.npy").expect(0, &[]);
    compare("same.npy").expect(0, &[]).has("g.npy", "exact", "");
    compare("near.npy").expect(0, &[]).has("g.npy", "close", "");
    let run = compare("far.npy").expect(1, &["2 of the 20000000 elements of f32[4000, 5000]"]);
    run.has("g.npy", "different", "\"first_bad\":[[2,0],[3999,7]],\"worst\":{\"index\":[2,0]");
}
