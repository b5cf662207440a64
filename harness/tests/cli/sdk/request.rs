//! `twinsor show --request`.

use std::fs;

use serde_json::{Value, json};

use super::example;
use crate::{Project, repository};

#[test]
fn the_line_is_printed_without_starting_a_runner() {
    let project = Project::new();
    project.write("scripted.py", "raise SystemExit('not yet written')");
    project.write("cases/a.toml", "run = 'y = add(x, x)'\ngrad = ['x']\ninputs.x.shape = [2]");
    let request = project.run("show a --request").expect(0, &["16 bytes of payload"]).json();
    let args = json!({ "alpha": 1, "other": { "tensor": "x" }, "self": { "tensor": "x" } });
    let step = json!({ "op": "add", "overload": "Tensor", "results": ["y"], "args": args, "defaults": ["alpha"] });
    assert_eq!(request["steps"], json!([step]));
    assert_eq!(request["outputs"], json!(["y", "x.grad", "x"]));

    let replies = project.shell(&format!(
        "twinsor show a --request --payload > a.bin; TWINSOR_REPLAY=a.bin {}",
        example()
    ));
    replies.expect(0, &["\"status\": \"ok\"", "y = array(["]);
    project.run("show a --payload").expect(2, &["--request"]);
    project.write("cases/b.toml", "run = 'y = view(x, [5])'\ninputs.x.shape = [2]");
    let run = project.run("show cases/b.toml --request").expect(1, &["PyTorch rejects this case"]);
    assert_eq!(run.stdout, "");
}

#[test]
fn a_custom_op_has_the_defaults_of_its_own_schema() {
    let project = Project::new();
    let schema = "(Tensor x, float gain=2.0, float? cap=1.0) -> Tensor";
    let op = format!("ops.'my::f' = {{ schema = '{schema}', reference = 'y = mul(x, gain)' }}");
    project.write(
        "cases/a.toml",
        format!("run = 'y = my::f(x, cap=None)'\ninputs.x.shape = [2]\n{op}"),
    );
    let request = project.run("show a --request").expect(0, &[]).json();
    assert_eq!(request["steps"][0]["defaults"], json!(["gain"]));
}

#[test]
fn the_bytes_are_those_that_a_runner_receives() {
    let project = Project::new();
    for file in ["alone.toml", "training/xor.toml"] {
        project.write(
            &format!("cases/{file}"),
            fs::read(repository().join("cases").join(file)).unwrap(),
        );
    }
    for (case, kind, count) in [("alone/dtype=f32", "ops", 1), ("optimizer=adamw", "train", 5)] {
        // A runner is killed with its process group, so the copy must be made before it answers.
        project.write("spy.py", "import sys\nwith open('sent', 'wb', 0) as copy:\n    while part := sys.stdin.buffer.read1():\n        copy.write(part)\n        sys.stdout.buffer.write(part)\n        sys.stdout.flush()");
        project
            .run(&format!("verify {case} --exec '\"$PYTHON\" -S spy.py | twinsor-cpu'"))
            .expect(0, &["1/1 identical"]);
        project.run(&format!("show {case} --request --payload > shown")).expect(0, &[]);
        assert!(
            fs::read(project.path("shown")).unwrap() == fs::read(project.path("sent")).unwrap(),
            "{case}"
        );
        let lines = project.run(&format!("show {case} --request --frozen")).stdout;
        let kinds =
            lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["kind"].clone());
        assert_eq!(kinds.collect::<Vec<_>>(), vec![kind; count]);
        assert_eq!(lines.contains("scores.golden"), kind == "ops");
    }
}
