//! fp8, complex numbers and the wide unsigned integers, from the case file to the report.

use crate::sdk::{example, with_sdk};
use crate::{Project, Run};

const CASES: &str = r#"
[[case]]
name = "fp8"
run = "y = to(mul(x, 0.3), $to)"
outputs = ["y"]
inputs.x = { shape = [200], std = 50.0, layout = "stepped" }
matrix.to = ["torch.float8_e4m3fn", "e5m2fnuz"]

[[case]]
name = "product"
run = "y = mul(mul(z, z), 1-2j)"
inputs.z = { shape = [3, 5], dtype = "$dtype", layout = "transposed" }
matrix.dtype = ["cfloat", "complex128"]

[[case]]
name = "wide"
run = "y = mul(a, b)"
inputs.a = { values = [9223372036854775809, 5], dtype = "uint64" }
inputs.b = { values = [1, 3], dtype = "u64" }

[[case]]
name = "transform"
run = "y = fft_rfft(x)"
inputs.x.shape = [12]
"#;

fn project() -> Project {
    let project = Project::new();
    project.write("on_numpy.py", include_str!("dtypes/on_numpy.py"));
    project.write("cases/a.toml", CASES);
    project
}

fn with_fault(project: &Project, fault: &str, command: &str) -> Run {
    project.run(&format!("{command} --exec \"FAULT='{fault}' {}\"", with_sdk("on_numpy.py")))
}

#[test]
fn sound_kernels_pass_and_each_fault_is_named() {
    let project = project();
    with_fault(&project, "", "doctor").expect(0, &["f32 u64 float8_e4m3fn", "complex128"]);
    with_fault(&project, "", "verify -j1").expect(0, &["6/6 identical"]);
    let run = with_fault(&project, "truncates", "verify -j1 --json a/fp8");
    run.has("a/fp8/to=e5m2fnuz", "different", "as if truncated");
    let run = with_fault(&project, "last bit", "verify -j1 a/wide");
    run.expect(1, &["current 9223372036854775808, golden 9223372036854775809"]);
    let run = with_fault(&project, "conjugates", "verify -j1 a/product");
    run.expect(1, &["15 of the 15 elements of complex128[3, 5]", "j, golden "]);
    let page = project.read("reports/report.html");
    assert!(page.contains("complex128[3, 5]") && page.contains("\"window\""));
    let trees = "compare oracle/golden/a/product oracle/current/numpy/a/product";
    project.run(trees).expect(1, &["complex64[3, 5]", "complex128[3, 5]"]);
    with_fault(&project, "conjugates", "verify -j1 a/product --rtol 2.1").expect(0, &[]);
    project.configure("[tolerance.dtype.complex64]\nextra_rtol = 2.1");
    with_fault(&project, "conjugates", "verify -j1 a/product")
        .expect(1, &["1 different, 1 inconclusive"]);
}

#[test]
fn a_value_at_a_boundary_takes_either_code_and_no_other() {
    let project = project();
    // The first is 84, which lies midway between the codes 106 and 107.
    let case = "run = 'q = my::quantize(x)'\ninputs.x.values = [0.3046875, 1.625, 0.921875]\n\
        [ops.'my::quantize']\nschema = '(Tensor x) -> Tensor'\n\
        reference = 'to(div(x, div(amax(x), 448)), float8_e4m3fn)'";
    project.write("cases/b.toml", case);
    for (codes, code) in [
        ("106 126 120", 0),
        ("107 126 120", 0),
        ("105 126 120", 1),
        ("108 126 120", 1),
        ("106 126 119", 1),
        ("106 127 120", 1),
    ] {
        with_fault(&project, codes, "verify -j1 b").expect(code, &[]);
    }
}

#[test]
fn a_shrunk_case_and_its_script_keep_their_dtypes() {
    let project = project();
    for (fault, case, dtype) in [
        ("conjugates", "a/product/dtype=complex128", "complex"),
        ("truncates", "a/fp8/to=e5m2fnuz", "float8_e5m2fnuz"),
        ("last bit", "a/wide", "u64"),
    ] {
        with_fault(
            &project,
            fault,
            &format!("shrink '{case}' --out cases/{dtype}.toml --script cases/{dtype}.py"),
        );
        assert!(project.read(&format!("cases/{dtype}.toml")).contains(dtype));
        with_fault(&project, fault, &format!("verify cases/{dtype}.toml"))
            .expect(1, &["1 different"]);
        project.shell(&format!("$PYTHON cases/{dtype}.py")).expect(0, &["PyTorch gives"]);
    }
}

#[test]
fn a_runner_that_never_heard_of_a_dtype_declines_and_goes_on() {
    let project = Project::new();
    project.write("by_hand.py", include_str!("dtypes/by_hand.py"));
    let case = |name: &str, run: &str, dtype: &str| {
        format!(
            "[[case]]\nname = '{name}'\nrun = 'y = {run}'\ninputs.x = {{ shape = [4], dtype = '{dtype}' }}\n"
        )
    };
    let new = ["input", "argument", "result", "wrong"];
    let cases = [
        case("input", "neg(x)", "complex64"),
        case("argument", "to(x, complex64)", "f32"),
        case("result", "fft_rfft(x)", "f32"),
        case("wrong", "neg(x)", "complex64"),
        case("plain", "neg(x)", "f32"),
    ];
    project.write("cases/a.toml", cases.concat());
    let verify =
        |mode| project.run(&format!("verify -j1 --json --exec \"$PYTHON by_hand.py {mode}\""));
    for mode in ["crashes", "rejects", "declines", "pairs"] {
        let run = verify(mode).expect(0, &[]);
        new.iter().for_each(|name| run.has(&format!("a/{name}"), "unsupported", ""));
        run.has("a/plain", "exact", "");
    }
    let run = verify("knows");
    run.has("a/input", "exact", "");
    run.has("a/argument", "exact", "");
    run.has("a/wrong", "different", "all zeros");
    // One that lists its dtypes is not asked for a result of another.
    let run = project.run(&format!("verify -j1 --json --exec \"{}\"", example()));
    run.has("a/result", "unsupported", "no complex64");
}

#[test]
fn files_of_these_dtypes_are_inputs_and_are_compared() {
    let project = project();
    let save = "import numpy as np; z = np.array([1e3 + 1j, 2j], 'c8'); u = np.array([2**64 - 1], '>u8')\n\
        np.save('z', z); np.save('near', z + 1e-4j * (z.real > 1).astype('f4')); np.save('far', z.conj())\n\
        np.save('u', u); np.save('v', (u - 1).astype('>u8'))";
    project.write("save.py", save);
    project.shell("$PYTHON save.py").expect(0, &[]);
    project.run("compare z.npy near.npy").expect(0, &[]);
    project.run("compare z.npy far.npy").expect(1, &["golden's conjugate"]);
    project.run("compare u.npy v.npy").expect(1, &["18446744073709551614"]);
    let inputs = "inputs = { z.file = '../z.npy', u.file = '../u.npy' }";
    project.write("cases/b.toml", format!("run = ['y = mul(z, 2)', 'v = mul(u, u)']\n{inputs}"));
    project.run("show b").expect(0, &["2000.0+2.0j", "u64[1]"]);
    project.write("cases/b.toml", "inputs.x.values = ['1+2j']\noutputs = ['x']");
    project.run("list b").expect(2, &["add `dtype = \"complex64\"`"]);
}
