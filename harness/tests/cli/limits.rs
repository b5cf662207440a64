//! What is too large is refused before memory is spent on it.

use crate::Project;

#[test]
fn files_that_would_unfold_without_end_are_refused_in_little_memory() {
    let lines = |line: fn(usize) -> String| (0..40).map(line).collect::<String>();
    let deep = |open: &str, close: &str| open.repeat(100_000) + &close.repeat(100_000);
    let base = "run = 'y = exp(x)'\ninputs.x = { shape = [1] }\n";
    let files = [
        ("a.toml", base.replace("[1]", "[100000, 100000]"), "at most 268435456 elements"),
        (
            "a.toml",
            base.to_owned() + &lines(|at| format!("inputs.x{at}.shape = [200000000]\n")),
            "a message holds at most",
        ),
        (
            "a.toml",
            base.to_owned() + &lines(|at| format!("matrix.k{at} = [1, 2]\n")),
            "at most 1000000",
        ),
        (
            "a.toml",
            base.replace("[1]", "'$k0'")
                + &lines(|at| format!("matrix.k{at} = [['$k{0}', '$k{0}']]\n", at + 1))
                + "matrix.k40 = [1]",
            "more than 1048576 values",
        ),
        (
            "a.toml",
            base.replace("exp(x)", "$k25")
                + &lines(|at| {
                    format!("matrix.k{at} = ['cat([{}])']\n", format!("$k{}, ", at + 1).repeat(9))
                })
                + "matrix.k40 = ['x']",
            "more than 1048576 values",
        ),
        ("a.toml", base.replace("exp(x)", &deep("exp(", ")")), "nested too deeply"),
        ("a.toml", format!("tags = {}", deep("[", "]")), "a.toml:1"),
        ("a.json", deep("[", "]"), "a.json:1"),
        ("a.toml", base.replace("shape = [1]", "file = '/dev/zero'"), "not a regular file"),
    ];
    for (name, text, part) in files {
        let project = Project::new();
        project.write(&format!("cases/{name}"), text);
        project.shell("ulimit -d 1000000; twinsor list").expect(2, &[part]);
    }
    let project = Project::with(&["one"]);
    let doubling = lines(|at| format!("s{} = ['@s{at}', '@s{at}']\n", at + 1));
    project.configure(&format!("[sweeps]\ns0 = [1]\n{doubling}"));
    project.shell("ulimit -d 1000000; twinsor list").expect(2, &["more than 1048576 values"]);
    project.shell("ln -sf /dev/zero twinsor.toml; twinsor list").expect(2, &["longer than"]);
}

#[test]
fn the_oracles_failures_are_its_own_and_cost_one_case() {
    let project = Project::with(&["after"]);
    let case = |name, run| format!("[[case]]\nname = '{name}'\nrun = '{run}'\n");
    let cases = [
        "inputs.x.shape = [60000]\nops.'my::end' = { schema = '(Tensor x) -> Tensor', reference = 'end.py:end' }\n".into(),
        case("outer", "y = outer(x, x)"),
        case("view", "y = expand(x, [60000, 60000])"),
        case("dies", "y = my::end(x)"),
    ];
    project.write("cases/0.toml", cases.concat());
    project.write("cases/end.py", "import os\n\ndef end(x):\n    os.abort()\n");
    project.write(
        "oracle/expected/scripted.toml",
        "[[known]]\nreason = 'r'\nid = '0'\nverdict = 'crash'",
    );
    let run = project.run("verify --json -j 1").expect(1, &[]);
    run.has("0/outer", "oracle_error", "more than the 8589934592 bytes");
    run.has("0/view", "oracle_error", "at most 268435456 elements");
    run.has("0/dies", "oracle_error", "SIGABRT");
    run.has("a/after", "exact", "");
    assert_eq!(project.run("ops --json").json()["runners"][0]["totals"]["failed"], 0);
}
