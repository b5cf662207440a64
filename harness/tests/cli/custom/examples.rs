//! The project in examples/custom, as it is and with faults planted in its runners.

use serde_json::Value;

use crate::{Project, Run, repository};

/// A runner, a part of its source, what takes its place, and the outputs that must then be wrong.
const FAULTS: [(&str, &str, &str, &str); 12] = [
    ("rope", "if interleaved else", "if not interleaved else", "q2"),
    ("rope", "np.exp(1j", "np.exp(-1j", "k2"),
    ("rope", "positions.astype(np.float32)", "np.arange(5, dtype=np.float32)", "q2"),
    ("rope", "turns.conj()", "turns", "q.grad"),
    ("int8", "sums * scale +", "(rows * np.resize(scale, rows.shape[1])) @ whole.T +", "y"),
    ("int8", "weight.astype(", "weight.view(np.uint8).astype(", "y"),
    ("int8", "(dy * scale) @", "dy @", "x.grad"),
    (
        "attention",
        "    k_cache[new] = k\n",
        "    k_cache = k_cache.copy()\n    k_cache[new] = k\n",
        "k_cache",
    ),
    ("attention", "v_cache[new] = v", "v_cache[..., :tokens, :] = v", "v_cache"),
    ("attention", "position + tokens, position, bool", "position + tokens, 0, bool", "y"),
    (
        "attention",
        "    y = like(",
        "    k_cache[..., position + tokens :, :] = 0\n    y = like(",
        "k_cache",
    ),
    ("attention", "dk_cache[new] = dv_cache[new] = 0", "dk_cache[:] = dv_cache[:] = 0", "k.grad"),
];

/// An operand `x`, as tensor cores round it.
const ROUNDINGS: [(&str, &str); 3] = [
    ("tf32", "(x.astype('f').view('u4') & 0xFFFFE000).view('f')"),
    ("f16", "x.astype('e').astype('f')"),
    ("bf16", "from_bf16(to_bf16(x))"),
];

fn example() -> Project {
    let (project, folder) = (Project::bare(), repository().join("examples/custom"));
    let copy = format!("cp -r '{}'/. . && rm -rf oracle/golden oracle/current", folder.display());
    project.shell(&copy).expect(0, &[]);
    project
}

/// Runs `arguments` while the runner's source has each `(right, wrong)` replaced.
fn planted(project: &Project, runner: &str, changes: &[(&str, &str)], arguments: &str) -> Run {
    let file = format!("runners/{runner}.py");
    let source = project.read(&file);
    let change = |text: String, (right, wrong): &(&str, &str)| {
        assert!(text.contains(right), "no {right:?} in {file}");
        text.replace(right, wrong)
    };
    project.write(&file, changes.iter().fold(source.clone(), change));
    let run = project.with_sdk(&format!("verify --frozen --json --runner {runner} {arguments}"));
    project.write(&file, source);
    run
}

fn wrong_outputs(run: &Run) -> Vec<Value> {
    let results = run.json()["results"].as_array().unwrap().clone();
    let differences = results.iter().filter_map(|result| result["differences"].as_array());
    differences.flatten().map(|difference| difference["output"].clone()).collect()
}

#[test]
fn the_examples_pass_and_typical_faults_are_caught() {
    let project = example();
    let run = project.with_sdk("verify").expect(0, &["24/24 identical"]);
    assert!(!format!("{}{}", run.stdout, run.stderr).contains("warning"), "{}", run.stdout);
    for (runner, right, wrong, output) in FAULTS {
        let run = planted(&project, runner, &[(right, wrong)], runner).expect(1, &[]);
        assert!(wrong_outputs(&run).contains(&output.into()), "{wrong}: {}", run.stdout);
        if wrong.contains("k_cache.copy()") {
            run.expect(1, &["this input comes back as it was sent"]);
        }
    }
    let (_, right, wrong, _) = FAULTS[4];
    planted(&project, "int8", &[(right, wrong)], "--op demo::int8_linear").expect(1, &[]);
    let report = project.read("reports/report.md");
    assert!(report.contains("y = demo::int8_linear(x, weight, scale"), "{report}");
    assert!(report.contains("prepared by weight, scale = demo::quantize(w)"), "{report}");

    let known = "[[known]]\nreason = 'scales the wrong axis'\nop = 'demo::int8_linear'\n\
        outputs.'*' = { max_bad = 100_000, max_error = 1e3 }";
    project.write("oracle/expected/int8.toml", known);
    let run = planted(&project, "int8", &[(right, wrong)], "int8");
    assert_eq!(run.json()["totals"]["known"], 8);

    let bench = "bench attention/two_calls --runner attention --duration 0.01 --json #";
    let run = project.with_sdk(bench).expect(0, &[]);
    assert!(run.json()["results"][1]["ratio"].is_f64(), "{}", run.stdout);
}

#[test]
fn a_kernel_that_rounds_inside_passes_only_with_compute_and_a_wrong_one_never() {
    let project = example();
    // An ATen op, in place, beside the custom ones.
    let case = "run = 'addmm_(y, a, b)'\ninputs = { y.shape = [8, 8], a.shape = [8, 9], b.shape = [9, 8] }";
    project.write("cases/aten.toml", case);
    let declared = "inconclusive = 'a long sum in bf16 may be off by its own size'\n";
    project.write("cases/int8.toml", declared.to_owned() + &project.read("cases/int8.toml"));
    project.write("runners/aten.py", include_str!("addmm.py"));
    let kernels = [
        ("int8", "demo::int8_linear", "int8/plain", "sums = rows @", "sums = cut(rows) @"),
        ("attention", "demo::attend", "attention/two", "= queries @", "= cut(queries) @"),
        ("aten", "addmm_", "aten", "mat1 @ mat2", "cut(mat1) @ cut(mat2)"),
    ];
    let plain =
        project.read("twinsor.toml") + "[runners.aten]\ncommand = ['python3', 'runners/aten.py']\n";
    let declare = |compute: &str, scope: &dyn Fn(&str) -> String| {
        let one = |op| format!("[tolerance.{}]\ncompute = '{compute}'\n", scope(op));
        kernels.map(|(_, op, ..)| one(op)).concat()
    };
    // Goldens get budgets for every runner that the settings name.
    let all =
        ROUNDINGS.map(|(compute, _)| declare(compute, &|op| format!("runner.{compute}.op.'{op}'")));
    project.write("twinsor.toml", plain.clone() + &all.concat());
    project.with_sdk("generate int8/plain attention/two aten").expect(0, &["4 goldens made"]);
    for ((compute, rounding), other) in ROUNDINGS.into_iter().zip([Some(2), None, Some(1)]) {
        let cut = format!(
            "import numpy as np\nfrom twinsor_runner import from_bf16, to_bf16\ncut = lambda x: {rounding}\n"
        );
        // One kernel meets every format, and the others one each.
        for at in [0].into_iter().chain(other) {
            let (runner, _, cases, right, rounded) = kernels[at];
            let verify = |with: &str| {
                planted(&project, runner, &[("import numpy as np\n", &cut), (right, with)], cases)
            };
            project.write("twinsor.toml", &plain);
            verify(rounded).expect(1, &["\"different\""]);
            project.write(
                "twinsor.toml",
                plain.clone() + &declare(compute, &|op| format!("op.'{op}'")),
            );
            verify(rounded).expect(0, &[]);
            // It loses the last term of each sum.
            let short = rounded.replacen(") @", " * (np.arange(-WIDTH, 0) < -1)) @", 1);
            let operand = right.rsplit_once(" @").unwrap().0.rsplit(' ').next().unwrap();
            verify(&short.replace("WIDTH", &format!("{operand}.shape[-1]")))
                .expect(1, &["\"different\"", &format!("the error budget for {compute}")]);
        }
    }
}
