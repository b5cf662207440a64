//! Dumps in every format, against each other.

use super::numbers::verdicts_are_as_named;
use super::trees;
use crate::{Project, repository};

/// The trees that save.py has written.
fn saved() -> Project {
    let (project, from) = (Project::bare(), repository().join("harness/tests/cli/compare/saved"));
    project.shell(&format!("cp -r {from:?}/g {from:?}/c .")).expect(0, &[]);
    project
}

#[test]
fn torch_files_are_read_as_data() {
    let project = trees(include_str!("torch_files.py"));
    let run = verdicts_are_as_named(&project, 40);
    run.has("different_legacy.npy", "different", "[1,2,3]");
    run.has("different_text.pt", "different", "is `relu`, but the golden is `gelu`");
    for (name, cause) in [
        ("code.pt", "in `y`: it is made by `posix.system`"),
        ("module.pt", "state_dict()"),
        ("sparse.pt", "to_dense()"),
        ("loop.pt", "holds itself"),
        ("laughs.pt", "too often"),
        ("expanded.pt", "expands 4 bytes"),
        ("cut.bin", "cut short"),
        ("cut_legacy.bin", "cut short"),
        ("past.pt", "past its storage"),
        ("flipped.pt", "checksum"),
        ("pickle.pt", "bare pickle"),
    ] {
        run.has(&format!("error_{name}"), "error", &format!("cannot read g/error_{name}"));
        run.has(&format!("error_{name}"), "error", cause);
    }
    assert!(!project.path("ran").exists());
}

#[test]
fn what_other_writers_save_equals_what_numpy_does() {
    let project = saved();
    let run = project.run("compare g c --rtol 0 --atol 0 --json").expect(0, &[]);
    assert_eq!(run.json()["results"].as_array().unwrap().len(), 21);
    for name in ["split.npz", "model.safetensors", "outputs.npz", "typed_i64.npy"] {
        run.has(name, "exact", "");
    }
    run.has("quantised.npz", "close", "Q8_0, Q2_K");
    run.has("bfloat16.npy", "close", "compared at bf16: the golden is f32");
    run.has("float8_e5m2.npy", "close", "compared at float8_e5m2");
    for pair in [
        "g/split.npz c/model.safetensors.index.json",
        "c/split-00001-of-00002.gguf g/model-00001-of-00002.safetensors",
        "c/outputs.json c/model-00002-of-00002.safetensors",
    ] {
        project.run(&format!("compare {pair}")).expect(0, &["1/1 identical"]);
    }
    project.run("compare g/inputs.npz c/outputs.json").expect(1, &["is missing"]);
}

#[test]
fn a_file_that_is_cut_short_is_an_error_on_both_sides_too() {
    let project = saved();
    let files = ["quantised.gguf", "raw_f32.pb", "typed_i64.pb", "outputs.json", "bfloat16.npy"];
    let mut count = 0;
    for file in files.iter().chain(&["model-00001-of-00002.safetensors"]) {
        let whole = std::fs::read(project.path(&format!("c/{file}"))).unwrap();
        // GGUF pads its last tensor.
        let last = whole.len() - if file.ends_with("gguf") { 33 } else { 1 };
        for length in [0, 3, 9, last / 2, last] {
            let name = format!("error{count}.{}", file.rsplit('.').next().unwrap());
            for side in ["g", "c"] {
                project.write(&format!("cut/{side}/{name}"), &whole[..length]);
            }
            count += 1;
        }
    }
    project.shell("rm -r g c; mv cut/* .").expect(0, &[]);
    verdicts_are_as_named(&project, count);
}

#[test]
fn a_set_of_shards_must_be_whole() {
    let project = saved();
    let (first, second) = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors");
    let compare = |change: &str| {
        let copy = "rm -rf a b; mkdir a b; cp g/model* a; cp c/model* b";
        project.shell(&format!("{copy}; {change}; twinsor compare a b"))
    };
    compare("rm b/*.json").expect(0, &["1/1 identical"]);
    compare("rm b/*; cp g/split.npz b/model.npz").expect(0, &["1/1 identical"]);
    compare(&format!("rm b/{second}")).expect(1, &[&format!("b/{second} is missing")]);
    compare(&format!("rm [ab]/*.json [ab]/{first}")).expect(1, &[&format!("a/{first} is missing")]);
    compare(&format!("cp b/{first} b/{second}")).expect(1, &["is also in"]);
    compare("sed -i s/half/other/ b/*.json").expect(1, &["it lists `other`"]);
    compare(r"sed -i 's/model-/..\/a\/&/' b/*.json").expect(1, &["no file beside it"]);
    compare(&format!("cp a/* b; ln -sf ../a/{second} b")).expect(1, &["golden file itself"]);
    project.run(&format!("compare g/{second} c/{second}")).expect(1, &["ids is missing"]);
}

#[test]
fn floats_are_compared_at_the_coarser_dtype() {
    let project = trees(
        "
def pair(name, golden, current): np.save(f'g/{name}', golden); np.save(f'c/{name}', current)
bf16 = lambda x: ((x.view('u4') + 0x8000) >> 16).astype('u2').view('V2')
bump = lambda by: np.where(x == x[1, 1, 1], x * np.float32(1 + by), x)
pair('close_f32', x.astype('f8') * (1 + 1e-9), x); pair('different_f32', x.astype('f8'), bump(1e-4))
pair('close_f64', x, x.astype('f8') + 1e-6); pair('different_f64', x, bump(1e-4).astype('f8'))
pair('close_f16', x, x.astype('f2')); pair('different_f16', x, bump(4e-3).astype('f2'))
pair('close_bf16', x.astype('f2'), bf16(x)); pair('different_bf16', x, bf16(bump(0.04)))
pair('close_complex', x * (1 + 2j), x.astype('c16') * (1 + 2j)); pair('different_real', x, x.astype('c8'))
pair('close_mask', np.float32([1, -3e38]), np.float16([1, -np.inf]))
pair('different_overflow', np.float32([1, 7e4]), np.float16([1, np.inf]))
pair('inconclusive', x * np.float32(1e-9), np.zeros_like(x, 'f2'))
pair('different_integer', np.float32([1, 2]), np.int32([1, 2]))
pair('exact_long', *[np.ones(2, np.longdouble)] * 2); pair('error_long', np.ones(2, np.longdouble), np.ones(2))
pair('exact_old', x, x); old = open('c/exact_old.npy', 'rb').read()
open('c/exact_old.npy', 'wb').write(old.replace(b'(2, 3, 4), }   ', b'(2L, 3L, 4L), }'))",
    );
    let run = verdicts_are_as_named(&project, 17);
    run.has("close_bf16.npy", "close", "compared at bf16: the golden is f16");
    run.has("different_f16.npy", "different", "[1,1,1]");
    run.has("different_overflow.npy", "different", "beyond the range of f16");
    project.run("compare g/close_f16.npy c/close_f16.npy").expect(0, &["compared at f16"]);
}

#[test]
fn a_raw_file_is_read_as_it_is_declared() {
    let project = trees(
        "
np.save('g/a', x); np.nextafter(x, 9).tofile('c/a.bin'); np.save('g/b', x); x.astype('f2').tofile('c/b.f16')
np.save('g/bits', x); np.save('c/bits', (x.view('u4') >> 16).astype('u2'))
np.savez('all', a=x, b=x)",
    );
    let compare =
        |adapter: &str| project.run(&format!("compare g c --adapter bits.npy=bf16 {adapter}"));
    compare("").expect(1, &["declare it, as in --adapter 'a.bin=f32[2,3,4]'", "2/3 identical"]);
    compare("--adapter '*.bin=f32[2,-1,4]'").expect(0, &["3/3 identical"]);
    compare("--adapter 'a.*=float32'").expect(0, &["3/3 identical"]);
    compare("--adapter '*.bin=f32[4,3,2]'").expect(1, &["is f32[4, 3, 2]"]);
    compare("--adapter '*.bin=f32[5,-1]'").expect(1, &["96 bytes do not make f32[5,-1]"]);
    compare("--adapter '*.bin=f32[9999999999,9999999999]'").expect(1, &["do not make"]);
    compare("--adapter '*.bin=f33[2]'").expect(2, &["did you mean `f32`?"]);
    project.write("twinsor.toml", "[compare]\nadapters = { '*.bin' = 'f32' }");
    project.run("compare all.npz c --ignore bits.npy").expect(0, &["1/1 identical"]);
    project.run("compare all.npz c").expect(1, &["bits is extra"]);
}

#[test]
fn a_printed_array_is_compared_with_a_saved_one() {
    let project = trees(
        "
wrong = x.copy(); wrong[1, 2, 0] += 3e-4
def pair(name, golden, text): np.save(f'g/{name}', golden); print(text, file=open(f'c/{name}.txt', 'w'))
show = lambda x: np.array2string(x, precision=4, max_line_width=20)
pair('close', x, show(x)); pair('different', x, show(wrong)); pair('different_shape', x, show(x.reshape(4, 6)))
pair('different_zeros', x * 1e-6, np.array2string(x * 1e-6, precision=4, suppress_small=True, floatmode='fixed'))
pair('close_bare', x, ' '.join('%g' % one for one in x.flat)); pair('error', np.arange(2000), np.arange(2000))
pair('close_ids', np.int32([1, 2]), [1, 2]); pair('different_ids', np.int32([1, 2]), [1, 2.5])
np.savez('g/close_named', a=x, b=x[0]); print('a:', repr(x), 'b =', x[0], file=open('c/close_named.log', 'w'))",
    );
    verdicts_are_as_named(&project, 9).has("different.npy", "different", "[1,2,0]");
}
