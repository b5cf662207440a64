//! A runner on which nothing was compared is exit code 2, whatever the others did.

use super::{page_data, planted};
use crate::{DOUBLE, Project, python};

const LACK: &str = "nothing was compared on idle";
const FILE: &str = "oracle/expected/idle.toml";

/// With a second runner, `idle`, which treats every case in that way.
fn beside(how: &str, names: &[&str]) -> Project {
    let project = Project::with(names);
    let idle = format!("[runners.idle]\ncommand = [{:?}, 'scripted.py']", python());
    project.configure(&format!("{idle}\nenv.BEHAVE = '{how}'"));
    let settings = project.read("twinsor.toml").replace("[\"scripted\"]", "['scripted', 'idle']");
    project.write("twinsor.toml", settings);
    project
}

#[test]
fn one_runner_does_not_hide_behind_another() {
    for how in ["unsupported", "omits"] {
        let project = beside(how, &["right", "wrong"]);
        project.run("verify").expect(2, &[LACK]);
        project.run("expect --runner scripted --runner idle").expect(2, &[LACK]);
        project.run("bench a/right --duration 0.01").expect(2, &["nothing was timed on idle"]);
        project.write(FILE, "[[unsupported]]\nop = 'mul'\nreason = 'a'");
        let run = project.shell("GITHUB_ACTIONS=true twinsor verify a/right");
        run.expect(2, &[&format!("::error title=Twinsor::{LACK}"), "1/1 identical"]);
        assert!(project.read("reports/report.md").starts_with("### ❌"));
        assert!(project.read("reports/junit.xml").contains("errors=\"1\""));
        assert_eq!(page_data(&project)["overview"]["passes"], false);
        project.run("report").expect(2, &[LACK]);
    }
}

#[test]
fn a_breakdown_that_is_excused_is_no_comparison() {
    let project = beside("crash", &["one"]);
    project.run("verify --reports old").expect(1, &[]);
    project.run("verify --baseline old --regressions-only").expect(2, &[LACK]);
    project.write(FILE, "[[known]]\nop = 'mul'\nverdict = 'crash'\nreason = 'a'");
    project.run("verify").expect(2, &[LACK]);
}

#[test]
fn rejecting_invalid_programs_counts_only_where_there_are_no_others() {
    let project = Project::new();
    let invalid = "run = 'y = reshape(x, [5])'\nraises = true\ninputs.x.shape = [4]";
    project.write("cases/rejected.toml", invalid);
    project.run("verify").expect(0, &["1/1 identical"]);
    project.write("cases/unsupported.toml", DOUBLE);
    project.run("verify").expect(2, &["nothing was compared on scripted"]);
    project.shell("rm reports/details.json; twinsor report").expect(2, &["nothing was compared"]);
}

#[test]
fn a_shard_may_have_only_listed_declines_and_the_merge_may_not() {
    let project = planted(&["unsupported"]);
    project.write("oracle/expected/mine.toml", "[[unsupported]]\nop = 'relu'\nreason = 'a'");
    let case = |op| format!("'a/unary/dtype=f32,layout=contiguous,op={op},shape=[2,3]'");
    for (cases, code) in [(case("relu") + " " + &case("abs"), 0), ("--op relu".into(), 2)] {
        for at in 1..=2 {
            project.run(&format!("verify {cases} --shard {at}/2 --reports s{at}")).expect(0, &[]);
        }
        project.run("merge s1 s2").expect(code, &[]);
    }
    project.shell("rm oracle/expected/*; twinsor verify --op relu --shard 1/2").expect(2, &[]);
}

#[test]
fn a_choice_that_reaches_no_case_is_named() {
    let project = planted(&[]);
    project.write("cases/b.toml", format!("tags = ['slow']\n{DOUBLE}"));
    project.write("cases/c.toml", format!("tags = ['fast']\n{}", DOUBLE.replace("mul", "add")));
    for (arguments, code, said) in [
        ("verify --op neg --op tanh", 2, "no selected case calls `tanh`"),
        ("list --op neg --op torch.abs --exclude op=abs", 2, "calls `torch.abs`"),
        ("list --op mul --tag slow --tag fast", 2, "no selected case has the tag `fast`"),
        ("list --exclude op=abs --exclude op=asb", 0, "--exclude `op=asb` matches no case"),
    ] {
        assert!(!project.run(arguments).expect(code, &[said]).stderr.contains("`op=abs`"));
    }
}
