//! PyTorch's answers, changed in sound ways and in wrong ones. The tables are beside this file.

use serde_json::{Value, json};

use crate::{Project, python, repository};

/// A project whose runner is `altered.py`.
fn project() -> Project {
    let (project, oracle) = (Project::bare(), repository().join("oracle"));
    project.write("altered.py", include_str!("altered.py"));
    project.write("kernels.py", include_str!("kernels.py"));
    project.write("references.py", include_str!("references.py"));
    let runner = format!("command = [{:?}, 'altered.py']\nenv.PYTHONPATH = {oracle:?}", python());
    project.write("twinsor.toml", format!("default_runners = ['own']\n[runners.own]\n{runner}"));
    project
}

#[test]
fn sound_changes_pass_and_wrong_ones_fail() {
    check(include_str!("altered.toml"));
}

#[test]
fn half_precision_is_judged_sharply_at_real_sizes() {
    check(include_str!("half.toml"));
}

#[test]
fn what_hardware_does_passes_and_what_is_declared() {
    check(include_str!("hardware.toml"));
}

#[test]
fn packed_codes_are_judged_as_what_they_encode() {
    check(include_str!("codes.toml"));
}

fn check(table: &str) {
    let table: toml::Table = table.parse().unwrap();
    let (project, mut changes, mut wanted) = (project(), serde_json::Map::new(), Vec::new());
    for (name, entry) in table {
        let mut case = entry.as_table().unwrap().clone();
        let [right, wrong, verdict, says, reference, returns] =
            ["right", "wrong", "verdict", "says", "reference", "returns"]
                .map(|key| json!(case.remove(key)));
        if let Some(function) = reference.as_str() {
            let schema = format!("(Tensor x) -> {}", returns.as_str().unwrap_or("Tensor"));
            let reference = format!("../../references.py:{function}");
            let op = toml::toml! { "my::f" = { schema = schema, reference = reference } };
            case.insert("ops".into(), op.into());
            case.entry("run").or_insert("y = my::f(x)".into());
        }
        for (kind, lines) in [("own", json!([""])), ("right", right), ("wrong", wrong)] {
            for (at, line) in lines.as_array().into_iter().flatten().enumerate() {
                let id = format!("{name}/{kind}{at}");
                project.write(&format!("cases/{id}.toml"), case.to_string());
                // A wrong line may end in what its failure says, or with `!` does not say.
                let said = line.as_str().unwrap().split_once("  # ").unwrap_or_default().1;
                changes.insert(id.clone(), line.clone());
                wanted.push(match kind {
                    "wrong" => (id, json!("different"), json!(said)),
                    _ => (id, verdict.clone(), says.clone()),
                });
            }
        }
    }
    project.write("changes.json", json!(changes).to_string());
    // A trial costs goldens of its own, so only the cases that need the oracle's word get it.
    let is_tried = |verdict: &Value, says: &Value| {
        verdict == "oracle_error" || says.to_string().contains("set `")
    };
    let tried: Vec<_> =
        wanted.iter().filter(|own| is_tried(&own.1, &own.2)).map(|own| &own.0[..]).collect();
    project.run("generate");
    let run = project.run("verify --json --frozen").expect(1, &[]);
    let tried =
        (!tried.is_empty()).then(|| project.run(&format!("verify --json {}", tried.join(" "))));
    let strays = wanted.iter().filter_map(|(id, verdict, says)| {
        let result = tried.as_ref().filter(|_| is_tried(verdict, says)).unwrap_or(&run).result(id);
        let (says, text) =
            (says.as_str().unwrap_or_default(), result.to_string().replace('\\', ""));
        let is_identical = result["verdict"] == "exact" || result["verdict"] == "close";
        let is_as_wanted = (result["verdict"] == *verdict || (verdict.is_null() && is_identical))
            && result["failed"] == !is_identical
            && match says.strip_prefix('!') {
                Some(unsaid) => !text.contains(unsaid),
                None => text.contains(says),
            };
        (!is_as_wanted).then(|| format!("{id} is not {verdict}: {result}"))
    });
    let strays: Vec<_> = strays.collect();
    assert!(strays.is_empty(), "{}", strays.join("\n"));
}

#[test]
fn an_inconclusive_case_fails_the_run_unless_it_says_so() {
    let project = project();
    let case = "run = 'y = cat([empty_like(x), empty_like(x), x])'\ninputs.x.shape = [2]\n";
    project.write("cases/a.toml", case);
    project.write("cases/b.toml", "run = 'y = exp(x)'\ninputs.x.shape = [2]");
    project.write("changes.json", r#"{"a": "y[:4] = 7", "b": ""}"#);
    let said = ["1/2 identical", "1 inconclusive", "4 of 6 elements: uninitialised memory"];
    project.run("verify").expect(1, &said);

    project.write("cases/a.toml", format!("{case}inconclusive = 'only the join is checked'"));
    for command in ["verify --frozen", "verify"] {
        project.run(command).expect(0, &["1/1 identical", "1 inconclusive"]);
    }
    project.run("verify cases/a.toml").expect(0, &["0/0 identical"]);
    let result = project.run("verify --json").result("a");
    assert_eq!(result["listed"], "only the join is checked");
    assert_eq!(result["unchecked"][0]["reasons"], json!({ "uninitialised memory": 4 }));

    for (value, code) in [("false", 1), ("1", 2), ("true", 0)] {
        project.write("cases/a.toml", format!("{case}inconclusive = {value}"));
        project.run("verify --frozen").expect(code, &["inconclusive"]);
    }

    project.write("changes.json", r#"{"a": "y[:] = 7", "b": ""}"#);
    project.run("verify").expect(1, &["1 different"]);
}

#[test]
fn a_case_that_cannot_be_measured_leaves_no_golden() {
    let project = project();
    let op = "schema = '(Tensor x) -> Tensor'\nreference = '../references.py:breaks'";
    let case = format!("run = 'y = my::f(x)'\ninputs.x.shape = [2]\n[ops.'my::f']\n{op}");
    project.write("cases/a.toml", case);
    project.run("generate").expect(1, &["memory ran out"]);
    assert!(!project.path("oracle/golden/a.safetensors").exists());
}

#[test]
fn a_runners_ties_are_not_those_of_a_coarser_runner() {
    let project = project();
    let coarse = "tolerance.runner.cpu.compute = 'bf16'";
    let case = "run = 'i = argmax(exp(x))'\ninputs.x.values = [0.1, 1.001, 1.002, 0.2, 0.3]";
    project.write("cases/a.toml", format!("{case}\n{coarse}"));
    project.write("changes.json", r#"{"a": "i = 1"}"#);
    project.run("verify").expect(1, &["1 different"]);
    project.write("cases/a.toml", format!("{case}\n{}", coarse.replace("cpu", "own")));
    project.run("verify").expect(0, &["1/1 identical"]);
}

#[test]
fn a_model_of_arithmetic_for_one_dtype_leaves_the_goldens_of_the_others_fresh() {
    let project = project();
    let case = "run = 'y = sum(x)'\ninputs.x = { shape = [9], dtype = '$dtype' }\n\
                matrix.dtype = ['f32', 'f16', 'bf16', 'i64']";
    project.write("cases/a.toml", case);
    project.run("generate").expect(0, &["4 goldens made"]);
    for (settings, made) in [
        ("bf16.compute = 'bf16'", "1 golden made"),
        ("compute = 'tf32'", "1 golden made"),
        ("accumulate = 'f16'", "3 goldens made"),
    ] {
        project.write("twinsor.toml", format!("[tolerance.runner.cpu]\n{settings}"));
        project.run("generate").expect(0, &[made]);
        project.run("verify --frozen --runner cpu").expect(0, &["4/4 identical"]);
    }
}

#[test]
fn a_later_step_of_halves_is_judged_on_the_goldens_inputs_too() {
    let project = project();
    let case = "run = ['h = exp(x)', 'y = sqrt(h)']\ninputs.x = { shape = [64], dtype = 'bf16' }\n";
    project.write("changes.json", r#"{"a": "y_alone = y * 1.1"}"#);
    project.write("cases/a.toml", case);
    project.run("verify").expect(1, &["y.alone", "from the golden's earlier results"]);
    project.write("cases/a.toml", format!("{case}alone = false"));
    for command in ["verify --frozen", "verify"] {
        project.run(command).expect(0, &["1/1 identical"]);
    }
    project.write("cases/a.toml", case);
    project.run("verify").expect(1, &["y.alone"]);
    project.write("cases/a.toml", case.replace("bf16", "f32"));
    project.run("verify").expect(0, &["1/1 identical"]);
}

#[test]
fn a_runner_that_declines_the_steps_alone_gets_the_plain_program() {
    let project = project();
    let case = "run = ['h = exp(x)', 'y = sqrt(h)']\ninputs.x = { shape = [64], dtype = 'bf16' }";
    project.write("cases/a.toml", case);
    for (change, code, said) in [("pass", 0, "1/1 identical"), ("y = y * 1.1", 1, "1 different")] {
        let line = format!("if 'h_golden' in globals(): raise NotImplementedError\n{change}");
        project.write("changes.json", json!({ "a": line }).to_string());
        project.run("verify").expect(code, &[said]);
    }
}

#[test]
fn a_failure_of_the_whole_names_its_test_in_every_report() {
    let project = project();
    let case = "run = 'y = softmax(x, -1)'\ninputs.x = { shape = [16, 4096], dtype = 'bf16' }";
    project.write("cases/a.toml", case);
    project.write("changes.json", r#"{"a": "y[2] = x[2].float().softmax(0) * 0.998"}"#);
    let result = project.run("verify --json").expect(1, &[]).result("a");
    let statistic = &result["differences"][0]["statistic"];
    assert_eq!((&statistic["test"], &statistic["row"]), (&json!("drift"), &json!([2])));
    assert!((statistic["value"].as_f64().unwrap() + 0.002).abs() < 2e-4, "{statistic}");
    for report in ["report.md", "report.html", "junit.xml"] {
        assert!(project.read(&format!("reports/{report}")).contains("too small"), "{report}");
    }
}

#[test]
fn a_case_beyond_the_machines_memory_is_refused_with_the_estimate() {
    let project = project();
    let lines: Vec<_> = (0..40).map(|at| format!("y{at} = mul(x, z)")).collect();
    let inputs = "inputs = { x.shape = [16000, 1], z.shape = [16000] }";
    project.write("cases/a.toml", format!("run = {lines:?}\n{inputs}"));
    let mut command = std::process::Command::new("sh");
    command.args([
        "-c",
        "ulimit -d 6000000 && exec \"$0\" generate",
        env!("CARGO_BIN_EXE_twinsor"),
    ]);
    let output = command
        .current_dir(project.path(""))
        .env("TORCH_VENV", repository().join(".venv"))
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("GiB of memory, and this machine has 5.7"), "{text}");
}

#[test]
fn the_oracle_names_a_device_that_it_cannot_have() {
    let project = project();
    project.write("cases/a.toml", "run = 'y = exp(x)'\ninputs.x.shape = [2]");
    project.run("generate --oracle-device 99").expect(2, &["the oracle does not start", "99"]);
}
