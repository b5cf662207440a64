//! Which files are compared, and that exit 0 means that some were.

use serde_json::json;

use super::pairs;
use crate::Project;

#[test]
fn a_run_that_compares_nothing_is_never_green() {
    let project = pairs(&[("a.txt", b"1", b"2"), ("empty.log", b"", b"\n")]);
    let links = "mkdir none soft hard; ln -s g link; ln -s ../g/a.txt soft; ln g/a.txt hard";
    project.shell(links).expect(0, &[]);
    for arguments in [
        "g none --soft '*'",
        "g c --soft a.txt",
        "g c --ignore a.txt",
        "g link",
        "g c/../g/",
        "g/a.txt soft/a.txt",
        "g/a.txt hard/a.txt",
    ] {
        project.run(&format!("compare {arguments}")).expect(2, &["nothing was compared"]);
    }
    for tree in ["soft", "hard"] {
        let run = project.run(&format!("compare g {tree} --ignore '*.log'"));
        run.expect(1, &["the golden file itself"]);
    }
}

#[test]
fn the_summary_says_which_pattern_took_which_file() {
    let project = pairs(&[
        ("same.csv", b"1", b"1"),
        ("logs/a.txt", b"1", b"2"),
        ("logs/keep.txt", b"1", b"2"),
    ]);
    project.write("twinsor.toml", "[compare]\nignore = ['*.txt']");
    project.run("compare g c").expect(0, &["1/1 identical"]);
    project.run("compare g c --ignore '!keep.txt'").expect(1, &["logs/keep.txt"]);
    let run = project.run("compare g c --ignore '!k*' --soft logs/ --json").expect(0, &[]).json();
    let matched =
        |pattern, source, file| json!({ "pattern": pattern, "source": source, "files": [file] });
    assert_eq!(run["ignored"][0], matched("*.txt", "twinsor.toml:2", "logs/a.txt"));
    assert_eq!(run["soft"], json!([matched("logs/", "the command line", "logs/keep.txt")]));
    project.run("compare g c --ignore '[z-a]'").expect(2, &["no .gitignore pattern"]);
}

#[test]
fn each_file_of_a_pair_must_come_from_its_own_command() {
    let project = Project::bare();
    project.write("g/a.txt", "1");
    project.write("c/a.txt", "1");
    let run = |golden: &str, current: &str, flags: &str| {
        let commands = format!("golden_command = '{golden}'\ncurrent_command = '{current}'");
        project
            .write("twinsor.toml", format!("[pairs.p]\ngolden = 'g'\ncurrent = 'c'\n{commands}"));
        project.run(&format!("compare {flags}"))
    };
    let (golden, current, both) =
        ("echo 1 >g/a.txt", "echo 1 >c/a.txt", "echo 2.0 | tee g/a.txt >c/a.txt");
    run(golden, current, "").expect(0, &["1/1 identical"]);
    run("true", current, "").expect(1, &["golden_command did not write"]);
    run("true", current, "--frozen").expect(0, &["1/1 identical"]);
    run(both, "true", "").expect(1, &["current_command did not write"]);
    run(golden, both, "").expect(1, &["current_command wrote the golden"]);
}
