use super::{elements, only_call};
use crate::Project;

const OPS: &str = "--op tanh --op relu --op neg --op reshape --op erf";

#[test]
fn planted_faults_are_found_and_each_is_written_once() {
    let project = Project::planted("value nan");
    let fuzz = || project.on_planted("fuzz --seed 1 --programs 400 --op tanh --op relu --op erf");
    let run =
        fuzz().expect(1, &["400 programs of seed 1: 2 findings", "repeated", "1 op declined"]);
    let files = ["cases/fuzz/planted/relu-special.toml", "cases/fuzz/planted/tanh.toml"];
    assert_eq!(
        project.all_files(),
        [files[0], files[1], "planted.py", "twinsor.toml"],
        "{}",
        run.stdout
    );
    for (file, is_bad) in files.into_iter().zip([f64::is_nan, |x| x > 0.5]) {
        let case = project.case_file(file);
        let input = only_call(&case).split(['(', ')']).nth(1).unwrap();
        assert!(matches!(elements(&case, input)[..], [x] if is_bad(x)), "{case}");
    }
    project.on_planted("verify").expect(1, &["0/2 identical"]);

    let again = project.on_planted("fuzz --seed 2 --programs 20 --op tanh");
    again.expect(1, &["found again: cases/fuzz/planted/tanh.toml", "1 already filed"]);
    assert_eq!(std::fs::read_dir(project.path("cases/fuzz/planted")).unwrap().count(), 2);
}

#[test]
fn a_seed_gives_its_sequence_however_the_run_is_limited() {
    let project = Project::planted("");
    let programs = |flags: &str| {
        let run = project.on_planted(&format!("fuzz -v {OPS} {flags}")).expect(0, &["0 findings"]);
        let is_program = |line: &&str| line.contains(" = ");
        run.stdout.lines().filter(is_program).map(String::from).collect::<Vec<_>>()
    };
    let counted = programs("--seed 5 --programs 60");
    let timed = programs("--seed 5 --programs 40 --seconds 600");
    assert!(timed.len() > 35 && counted.starts_with(&timed), "{timed:#?}");
    assert!(counted.iter().all(|line| !line.contains("erf")), "{counted:#?}");
    assert!(!counted.starts_with(&programs("--seed 6 --programs 20")));
    assert_eq!(project.all_files(), ["planted.py", "twinsor.toml"]);
}

#[test]
fn what_the_expectations_file_explains_is_no_finding() {
    let project = Project::planted("value");
    project.write("oracle/expected/planted.toml", "[[known]]\nreason = 'coarse'\nop = 'tanh'");
    let run = project.on_planted(&format!("fuzz --seed 1 --programs 40 {OPS}"));
    run.expect(0, &["0 findings", " known"]);
}

#[test]
fn what_a_declared_convention_explains_is_no_finding() {
    let project = Project::planted("nan");
    let fuzz = || project.on_planted("fuzz --seed 1 --programs 100 --op relu");
    fuzz().expect(1, &["1 finding", "cause: drops_nan"]);
    let declared = "[tolerance.runner.planted]\nconvention.drops_nan = true";
    project.write("twinsor.toml", format!("{}\n{declared}", project.read("twinsor.toml")));
    fuzz().expect(0, &["0 findings"]);
}

#[test]
fn a_failure_that_needs_an_earlier_program_is_still_reported() {
    let run = Project::planted("stale").on_planted("fuzz --seed 1 --programs 8 --op neg");
    run.expect(1, &["neg-unsteady.toml is not shrunk"]);
}

#[test]
fn comparing_nothing_is_not_green() {
    Project::planted("nothing").on_planted("fuzz --op tanh").expect(2, &["nothing was compared"]);
    let project = Project::planted("");
    project.on_planted("fuzz --seconds 0.000001 --op tanh").expect(2, &["nothing was compared"]);
    project.on_planted("fuzz --op tanhh").expect(2, &["did you mean `tanh`?"]);
}

#[test]
fn our_own_library_passes_and_most_ops_are_reached() {
    let project = Project::planted("");
    let run = project.run("fuzz --runner cpu --seed 3 --programs 250").expect(0, &["0 findings"]);
    let reached = run.stdout.split("; ").nth(1).and_then(|rest| rest.split(' ').next());
    assert!(reached.unwrap().parse::<usize>().unwrap() > 150, "{}", run.stdout);
}
