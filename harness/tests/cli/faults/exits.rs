//! A runner must also exit in good order.

use crate::Project;

#[test]
fn a_death_at_exit_fails_the_run_and_every_report_has_its_stderr() {
    let project = Project::with(&["one", "two"]);
    for (how, said) in [("abort", "SIGABRT"), ("code", "code 23"), ("hang", "still alive 5 s")] {
        let run = project.shell(&format!("AT_EXIT={how} twinsor verify -j2 --timeout 5"));
        let run = run.expect(
            1,
            &["(at exit) on scripted", said, "stderr: a leak was found", "2/3 identical"],
        );
        assert!(run.stdout.contains("rerun: twinsor verify --runner scripted --timeout 5\n"));
        for file in ["summary.json", "report.md", "report.html", "junit.xml"] {
            assert!(project.read(&format!("reports/{file}")).contains("a leak was"), "{file}");
        }
    }
    assert_eq!(project.run("ops --json").json()["runners"][0]["totals"]["identical"], 0);
    project.shell("cp -r reports old").expect(0, &[]);
    project.shell("AT_EXIT=linger twinsor verify --baseline old").expect(0, &["2/2 identical"]);
}

#[test]
fn that_holds_for_any_process_and_no_expectation_excuses_it() {
    let project = Project::with(&["error", "one", "two", "three"]);
    let known = "[[known]]\nreason = 'a'\nid = 'a/error'\nverdict = 'error'\n\
        [[known]]\nreason = 'a'\nid = '*exit*'\nverdict = 'crash'";
    project.write("oracle/expected/scripted.toml", known);
    project.run("verify -j1").expect(0, &[]);
    for (after, jobs) in [("error", 1), ("three", 4)] {
        let run = project.shell(&format!("AFTER={after} AT_EXIT=abort twinsor verify -j{jobs}"));
        run.expect(1, &["SIGABRT", "3/4 identical"]);
    }
}

#[test]
fn that_holds_for_every_command_that_judges() {
    let project = Project::with(&["one", "two"]);
    let shards = "for i in 1 2; do twinsor verify --shard $i/2 --reports s$i; done >/dev/null";
    for line in [
        &format!("{shards}; twinsor merge s1 s2"),
        "twinsor expect --runner scripted --reason any",
        "twinsor bench a/one --duration 0.01",
        "twinsor roundtrip",
    ] {
        let run = project.shell(&format!("export AT_EXIT=code; {line}"));
        let run = run.expect(1, &["exited with code 23 after its stdin", "a leak was found"]);
        assert_eq!(run.stdout.matches("CRASH (at exit)").count(), 1, "{}", run.stdout);
    }
    let fuzz = "AT_EXIT=abort twinsor fuzz --seed 1 --programs 3 --op neg --exec \
        'twinsor-cpu && $PYTHON scripted.py >/dev/null'";
    project.shell(fuzz).expect(1, &["(at exit)", "a leak was found"]);
}
