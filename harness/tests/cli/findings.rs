//! Severities, causes and conventions.

use serde_json::Value;

use crate::{DOUBLE, Project, Run, python};

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The first word of each case's name.
fn kind(result: &Value) -> &str {
    text(&result["case"]).trim_start_matches("a/").split('-').next().unwrap()
}

#[track_caller]
fn only_bugs_fail(run: &Run) {
    for result in list(&run.json()["results"]) {
        assert_eq!(result["failed"], kind(result) == "bug", "{result}");
        let is_declared =
            ["bug", "flush_denormals", "compute_bf16", "compute_f16"].contains(&kind(result));
        assert!(is_declared || result["conventions"][0] == kind(result), "{result}");
    }
}

fn with_library(settings: &str) -> Project {
    let project = Project::bare();
    let runner = format!("[runners.library]\ncommand = [{:?}, 'library.py']", python());
    project.write("twinsor.toml", format!("default_runners = ['library']\n{runner}\n{settings}"));
    project.write("library.py", include_str!("findings/library.py"));
    project
}

#[test]
fn each_convention_is_told_from_a_bug_like_it_and_excuses_no_more() {
    let project = with_library("");
    project.write("cases/a.toml", include_str!("findings/cases.toml"));

    let run = project.run("verify -j1 --json").expect(1, &[]);
    let summary = run.json();
    for result in list(&summary["results"]) {
        let severity = match kind(result) {
            "bug" => "wrong",
            "flush_denormals" | "few_ulps" | "absolute_error" | "f32_accuracy" | "compute_bf16"
            | "compute_f16" => "imprecise",
            _ => "convention",
        };
        assert_eq!(result["severity"], severity, "{result}");
        assert!(severity == "wrong" || result["cause"] == kind(result), "{result}");
    }
    let hidden = run.result("a/bug-overflow-behind-accuracy");
    assert_eq!(hidden["differences"][0]["output"], "y");
    assert_eq!(hidden["unexplained"]["output"], "x.grad");

    let findings = list(&summary["findings"]);
    let rank = |one: &Value| {
        ["wrong", "imprecise", "convention"].iter().position(|own| one["severity"] == *own)
    };
    assert!(findings.iter().map(rank).is_sorted(), "{findings:?}");
    let flushing: Vec<_> =
        findings.iter().filter(|one| one["cause"] == "flush_denormals").collect();
    assert_eq!((flushing.len(), list(&flushing[0]["cases"]).len()), (1, 4));

    let lines: Vec<_> = list(&summary["settings"][0]["lines"]).iter().map(text).collect();
    assert!(project.read("reports/report.md").contains(&lines.join("\n")));
    project.write("twinsor.toml", project.read("twinsor.toml") + &lines.join("\n"));
    project.run("generate -j1").expect(0, &[]);
    let run = project.run("verify -j1 --json").expect(1, &[]);
    only_bugs_fail(&run);
    assert_eq!(run.json()["by_convention"], 32);
    run.has("a/lenient-sum", "known", "the convention `lenient`");
    run.has("a/kinks-tie", "close", "kinks");
    only_bugs_fail(&project.run("verify -j1 --json --frozen"));
}

#[test]
fn an_answer_that_has_no_need_of_its_declared_arithmetic_is_conclusive() {
    let project = with_library("[tolerance]\nflush_denormals = true");
    let case = |op| format!("run = 'y = {op}(x)'\ninputs.x = {{ values = [1e-6], dtype = 'f16' }}");
    project.write("cases/exact.toml", case("log"));
    project.write("cases/flushed.toml", case("sqrt"));
    let run = project.run("verify -j1 --json").expect(1, &[]);
    assert_eq!(run.result("exact")["failed"], false);
    run.has("flushed", "inconclusive", "");
}

#[test]
fn a_forward_only_runner_says_so_once() {
    let project = Project::new();
    let cases = "[[case]]\nname = 'right'\n[[case]]\nname = 'wrong'";
    project.write("cases/a.toml", format!("{DOUBLE}grad = ['x']\n{cases}"));
    let line = "convention.forward_only = true";
    project.run("verify").expect(1, &["1 partial", "[tolerance.runner.scripted]", line]);
    project.configure(&format!("[tolerance.runner.scripted]\n{line}"));
    project.run("verify").expect(1, &["1/2 identical", "1 different, 1 by convention"]);
}

#[test]
fn a_mistyped_convention_is_an_error() {
    let project = Project::with(&["right"]);
    project.configure("[tolerance]\nconvention.kink = true\nop.'exp lgo'.convention.poles = true");
    project.run("verify").expect(2, &["`kinks`", "unknown op `lgo`"]);
    project.configure("[tolerance]\nconvention = 'kinks'");
    project.run("verify").expect(2, &["as `convention.kinks = true`"]);
}

#[test]
fn expect_lists_by_cause_and_still_guards_the_rest() {
    let project = Project::planted("nan");
    let relu = "name = 'nan'\nrun = 'y = relu(x)'\ninputs.x = { shape = ['$n'], last = nan }";
    let absent =
        "name = 'absent'\nrun = 'y = relu(x)'\ninputs.x = { shape = ['$n'], dtype = 'bf16' }";
    let gradient = "name = 'gradient'\nrun = 'y = tanh(x)'\ngrad = ['x']\ninputs.x.shape = ['$n']";
    let cases = [relu, absent, gradient].map(|own| format!("[[case]]\n{own}\n"));
    project.write("cases/a.toml", format!("matrix.n = [7, 8, 9, 10, 11, 12]\n{}", cases.concat()));
    project.on_planted("expect --reason meant").expect(0, &["entries added: 3"]);
    let file = project.read("oracle/expected/planted.toml");
    assert!(file.contains("cause = \"drops_nan\"") && file.contains("cause = \"forward_only\""));
    assert!(!file.contains("n=7"), "{file}");

    project.write("cases/b.toml", "run = 'y = relu(x)'\ninputs.x.shape = [3]");
    project.on_planted("verify").expect(0, &["1/1 identical", "6 known"]);
    project.plant("value");
    project.on_planted("verify").expect(1, &["tanh on planted: wrong values"]);
    project.plant("");
    project.on_planted("expect").expect(0, &["removed: 1"]);
}
