//! Cases that wait to be asked for, and those whose golden comes from a shortcut.

use crate::{DOUBLE, Project};

#[test]
fn an_opt_in_case_runs_only_by_tag_or_by_name() {
    let project = Project::new();
    project.write("cases/plain.toml", DOUBLE);
    project.write("cases/slow/one.toml", format!("tags = ['big']\nopt_in = true\n{DOUBLE}"));
    for asks in ["--tag big", "slow", "slow/one", "cases/slow", "cases/slow/one.toml"] {
        assert_eq!(project.run(&format!("list {asks}")).expect(0, &[]).stdout, "slow/one\n");
    }
    for others in ["", "cases", ".", "--op mul", "n"] {
        let listed = project.run(&format!("list {others}")).stdout;
        assert!(!listed.contains("slow"), "{others}: {listed}");
    }
    project.run("list one").expect(2, &["opt-in", "slow/one"]);
    project.run("verify --tag big").expect(0, &["1/1 identical"]);
    // A run of everything else must leave its golden alone.
    project.run("verify").expect(0, &["1/1 identical"]);
    project.run("verify --frozen --tag big").expect(0, &["1/1 identical"]);
}

const TAIL: &str = "run = ['big = repeat(x, [5, 1])', 'y = exp(narrow(big, 0, 8, 2))']\n\
                    outputs = ['y']\ninputs.x.shape = [2, 3]\n";

#[test]
fn the_oracle_takes_the_shortcut_and_runners_the_whole_way() {
    let project = Project::new();
    project.write("cases/a.toml", format!("{TAIL}shortcut = 'y = exp(x)'"));
    let request = project.run("show a --request").expect(0, &["\"repeat\""]).stdout;
    assert_eq!(request.matches("\"exp\"").count(), 1, "{request}");
    project.run("verify --runner cpu").expect(0, &["1/1 identical"]);
    project.run("verify --runner cpu --frozen").expect(0, &["1/1 identical"]);
    project.write("cases/a.toml", format!("{TAIL}shortcut = 'y = expm1(x)'"));
    project.run("verify --runner cpu").expect(1, &["1 different"]);
}

#[test]
fn a_shortcut_that_cannot_stand_for_the_program_is_an_error() {
    let project = Project::new();
    for (more, said) in [
        ("shortcut = 'z = exp(x)'", "the shortcut does not give `y`"),
        ("shortcut = 'y = exp(big)'", "big"),
        ("shortcut = 'y = exp(x)'\ngrad = ['x']", "`grad` does not go with `shortcut`"),
    ] {
        project.write("cases/a.toml", format!("{TAIL}{more}"));
        project.run("list").expect(2, &[said]);
    }
    project.write("cases/a.toml", format!("{TAIL}shortcut = 'y = exp_(x)'"));
    project.run("verify --runner cpu").expect(1, &["cannot write to an input"]);
}
