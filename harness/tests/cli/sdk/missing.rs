//! `twinsor ops`: what a runner lacks, by the cases that each op would unlock.

use serde_json::{Value, json};

use super::with_sdk;
use crate::Project;

/// A runner with `exp` and `sum` in f32 and i64, and cases that lack one op, two, or a dtype.
fn project(is_announced: bool) -> Project {
    let project = Project::new();
    let ops = "{'exp': lambda self: np.exp(self), 'sum': lambda self: np.sum(self)}";
    let start = "import numpy as np\nfrom twinsor_runner import serve";
    project.write("mine.py", format!("{start}\nserve('mine', {ops}, dtypes=['f32', 'i64'])"));
    let hello = r#"read -r _; read -r _; echo '{"protocol":1,"name":"mine"}'; cat"#;
    let quiet = if is_announced { String::new() } else { format!(" | ({hello})") };
    project.write("mine.sh", with_sdk("mine.py") + &quiet);
    project.write(
        "twinsor.toml",
        "default_runners = ['mine']\nrunners.mine.command = ['sh', 'mine.sh']",
    );
    let cases = [
        ("exp(x)", "f32", 1),
        ("sum(x)", "f32", 1),
        ("sum(x, 0)", "f32", 1),
        ("exp(x)", "f16", 2),
        ("tanh(x)", "f32", 3),
        ("sin(exp(x))", "f32", 2),
        ("sin(x)", "f16", 4),
        ("cos(sin(x))", "f32", 5),
        ("bitwise_not(x)", "i64", 1),
    ];
    for (at, (call, dtype, count)) in cases.into_iter().enumerate() {
        let (sizes, input) =
            (Vec::from_iter(1..=count), format!("shape = ['$n'], dtype = '{dtype}'"));
        let text = format!("run = 'y = {call}'\nmatrix.n = {sizes:?}\ninputs.x = {{ {input} }}");
        project.write(&format!("cases/c{at}.toml"), text);
    }
    project
}

fn missing(project: &Project) -> Value {
    project.run("ops --json").expect(0, &[]).json()["runners"][0]["missing"].clone()
}

fn ranking() -> Value {
    let rows = [("tanh", 3, 3, 3), ("sin", 2, 5, 11), ("bitwise_not", 1, 6, 1), ("cos", 0, 11, 5)];
    json!(rows.map(|(op, unlocks, total, needed)| {
        json!({ "op": op, "unlocks": unlocks, "running_total": total, "needed_by": needed })
    }))
}

#[test]
fn an_op_unlocks_only_the_cases_that_lack_nothing_else() {
    for is_announced in [true, false] {
        let project = project(is_announced);
        project.run("verify -j1").expect(0, &[]);
        let dtypes = json!([{ "dtype": "f16", "unlocks": 2, "needed_by": 6 }]);
        let expected =
            json!({ "announced": is_announced, "ops": ranking(), "dtypes": dtypes, "other": 1 });
        assert_eq!(missing(&project), expected);
        let rows = "    op           unlocks  with those above  needed by\n    tanh         3        3                 3\n";
        let run = project.run("ops").expect(0, &[rows, "f16 unlocks 2", "another reason: 1 case"]);
        assert_eq!(run.stdout.contains("going by what it has answered"), !is_announced);
    }
}

#[test]
fn an_announcement_covers_unverified_cases_until_the_runner_changes() {
    let project = project(true);
    project.run("verify cases/c0.toml").expect(0, &[]);
    assert_eq!(missing(&project)["ops"], ranking());
    project.write("mine.sh", "");
    assert_eq!(missing(&project), Value::Null);
}
