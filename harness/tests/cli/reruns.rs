//! `--repeat`, `--failed` and `--watch`.

use crate::{DOUBLE, Project};

#[test]
fn repeating_reports_what_changes() {
    let project = Project::with(&["steady", "racy", "noisy", "wrong"]);
    project.run("verify a/racy --repeat 2").expect(0, &[]);
    let run = project.run("verify --repeat 4 --json").expect(1, &[]);
    run.has("a/steady", "exact", "");
    run.has("a/racy", "flaky", "the first run is exact, and run 3 of 4 is different");
    run.has("a/racy", "flaky", "\"first_bad\":[[2,3]]");
    run.has("a/racy", "flaky", "--repeat 4");
    run.has("a/noisy", "flaky", "wrong in another way");
    run.has("a/wrong", "different", "");
    project
        .run("verify a/racy --repeat 4 --atol 9")
        .expect(0, &["the bits change", "1 of 4 differ"]);
    project.run("verify --repeat 0").expect(2, &["--repeat"]);
}

#[test]
fn failed_cases_are_remembered_until_they_pass() {
    let project = Project::with(&["right", "wrong", "crash"]);
    project.write("elsewhere/wrong.toml", DOUBLE);
    project.run("verify --failed").expect(2, &["none of these cases failed"]);
    project.run("verify").expect(1, &["1/3 identical"]);
    project.run("verify elsewhere").expect(1, &["0/1 identical"]);
    project.run("verify a/right").expect(0, &[]);
    project.run("verify a/wrong --atol 9").expect(0, &[]);
    project.shell("BEHAVE=unsupported twinsor verify a/crash").expect(2, &[]);
    let run =
        project.shell("cd cases; twinsor verify --failed").expect(1, &["external/elsewhere/wrong"]);
    assert!(run.last_line().starts_with("0/3 identical"), "{}", run.stdout);
    project.run("verify --failed --runner cpu").expect(2, &["none of these cases failed"]);
    project.shell("BEHAVE=right twinsor verify --failed wrong").expect(0, &["1/1 identical"]);
    project.shell("BEHAVE=right twinsor verify --failed").expect(0, &["2/2 identical"]);
    project.run("verify --failed").expect(2, &["none of these cases failed"]);
    assert!(project.path("oracle/golden/a/right.safetensors").exists());
}

#[test]
fn watching_runs_what_a_change_affects() {
    let project = Project::with(&["one", "wrong"]);
    project.write("lib/kernels.txt", "");
    let _watch =
        project.start("verify --watch --runner scripted --runner cpu --watch-path lib", "log");
    let mut rounds = 0;
    let mut expect = |parts: &[&str]| {
        rounds += 1;
        let log = project.await_text("log", "watching for changes", rounds);
        let round = log.split("watching for changes").nth(rounds - 1).unwrap();
        assert!(parts.iter().all(|part| round.contains(part)), "no {parts:?} in:\n{log}");
    };
    expect(&["2 cases on scripted, cpu", "3/4 identical"]);
    project.write("cases/b.toml", DOUBLE);
    expect(&["1 case on scripted, cpu", "2/2 identical", "failing before: 1 result"]);
    project.write("cases/b.toml", format!("{DOUBLE}# a comment"));
    expect(&["no case and no runner has changed"]);
    project.write("cases/b.toml", "run = ");
    expect(&["cases/b.toml:1"]);
    project.write("cases/b.toml", DOUBLE.replace("2)", "3)"));
    expect(&["1 case on scripted, cpu", "1/2 identical"]);
    let runner = project.read("scripted.py");
    project.write("scripted.py", "import nothing_of_the_kind");
    expect(&["unavailable"]);
    project.write("scripted.py", runner.replace("\"wrong\"", "\"mended\""));
    expect(&["3 cases on scripted\n", "2/3 identical"]);
    project.write("lib/kernels.txt", "new");
    expect(&["3 cases on scripted, cpu", "5/6 identical"]);
    // Between rounds it holds no lock.
    project.run("verify a/one").expect(0, &[]);
}
