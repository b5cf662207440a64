//! Random ops, and writes to `out`.

use crate::{Project, python, repository};

fn project(cases: &[(&str, &str)]) -> Project {
    let (project, sdk) = (Project::bare(), repository().join("sdk/python"));
    project.write("runner.py", include_str!("random/runner.py"));
    let runner = format!("command = [{:?}, 'runner.py']\nenv.PYTHONPATH = {sdk:?}", python());
    project.write("twinsor.toml", format!("default_runners = ['own']\n[runners.own]\n{runner}"));
    cases.iter().for_each(|(name, text)| project.write(&format!("cases/{name}.toml"), text));
    project
}

const DROPOUT: &str = "run = 'y = F.dropout(x, 0.3)'\ninputs.x.shape = [64, 65]";
const UNIFORM: &str =
    "run = 'x.uniform_(1, 2)'\ninputs.x = { shape = [9, 65], layout = 'stepped' }";

#[test]
fn another_generator_passes_every_time_and_a_wrong_one_is_not_called_flaky() {
    let project = project(&[("dropout", DROPOUT), ("uniform", UNIFORM)]);
    let run = project.run("verify --repeat 50").expect(0, &["2/2 identical"]);
    assert!(!format!("{}{}", run.stdout, run.stderr).contains("bits change"));
    project.run("compare oracle/golden oracle/current/own").expect(0, &["2/2 identical"]);

    let run = project.shell("FAULT=zeros twinsor verify --repeat 3 --json");
    run.has("dropout", "different", "4160 of 4160 draws of a mask that keeps 70% are dropped");
    project.run("compare oracle/golden oracle/current/own").expect(1, &["are dropped"]);
    project.shell("FAULT=unscaled twinsor verify --json").has(
        "dropout",
        "different",
        "right for no draw",
    );
    project.shell("FAULT=end twinsor verify --json").has(
        "uniform",
        "different",
        "cannot give: the first is 2.0, at [8, 64]",
    );
    let shrink = "FAULT=zeros twinsor shrink dropout --runner own --out small.toml";
    project.shell(shrink).expect(0, &["a result that is not random as it should be"]);

    // How many elements show such a fault changes from run to run, so no number bounds it.
    project.shell("FAULT=unscaled twinsor expect --runner own --reason 'no scale'").expect(0, &[]);
    assert!(project.read("oracle/expected/own.toml").contains("not_random = true"));
    project.shell("FAULT=unscaled twinsor verify --repeat 3").expect(0, &["1 known"]);
}

#[test]
fn what_cannot_be_judged_is_never_green() {
    let case = |run: &str| format!("run = '{run}'\ninputs.x.shape = [64, 65]");
    let project = project(&[
        ("few", &DROPOUT.replace("64, 65", "3, 7")),
        ("summed", &case("y = F.dropout(x).sum(1)")),
        ("scaled", &case("y = x + randn_like(x)")),
        ("twice", &case("y = F.dropout(F.dropout(x))")),
        ("lawless", &case("y = F.rrelu(x, training=True)")),
        ("alone", &format!("alone = true\n{}", case("h = F.dropout(x); y = -h"))),
        ("resized", &case("y = exp(x[0], out=zeros([0]))")),
    ]);
    let run = project.run("verify --json").expect(1, &[]);
    run.has("few", "inconclusive", "needs about 85 draws");
    run.has("summed", "oracle_error", "random numbers of `bernoulli` through `sum`");
    run.has("scaled", "oracle_error", "random numbers of `randn` through `add`");
    run.has("twice", "oracle_error", "in a way that hides them");
    run.has("lawless", "oracle_error", "rrelu draws random numbers");
    run.has("alone", "oracle_error", "`alone` is set, but a step draws");
    run.has("resized", "oracle_error", "has the shape [0], and its result [65]");
}

#[test]
fn a_write_beside_out_is_found_and_a_runner_without_out_declines() {
    let inputs = "inputs.x.shape = [5]\ninputs.y = { shape = [5], layout = 'stepped' }";
    let project = project(&[
        ("exp", &format!("run = 'exp(x, out=y)'\n{inputs}")),
        ("neg", &format!("run = 'neg(x, out=y)'\n{inputs}")),
    ]);
    let run = project.run("verify --json").expect(0, &[]);
    assert!(["exact", "close"].map(Into::into).contains(&run.result("exp")["verdict"]));
    run.has("neg", "unsupported", "its function has no `out`");
    let run = project.shell("FAULT=gaps twinsor verify --json");
    run.has("exp", "different", "is written outside its view, in 5 of the 10 elements");
}
