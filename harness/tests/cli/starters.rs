//! `twinsor new`.

use std::collections::BTreeSet;

use twinsor_core::aten;
use twinsor_engine::scaffold::starter_names;

use crate::Project;

#[test]
fn every_core_op_and_every_listed_one_gets_a_file_that_runs_as_it_is() {
    let project = Project::new();
    let others = ["cross_entropy", "F.relu", "interpolate", "torch.linalg.inv", "add_", "sdpa"];
    let names: BTreeSet<_> = aten::core_ops().chain(starter_names()).chain(others).collect();
    for (at, name) in names.iter().enumerate() {
        let run = project.run(&format!("new {at}/{name}")).expect(0, &["wrote cases/"]);
        assert!(!run.stdout.contains("fit its inputs"), "{name} has no starter");
    }
    // Each file's first case, and its last. All of them would take several minutes.
    let listed = project.run("list").stdout;
    let ids = Vec::from_iter(listed.lines());
    let files = ids.chunk_by(|a, b| a.split('/').next() == b.split('/').next());
    let ends: BTreeSet<_> = files.flat_map(|own| [own[0], own[own.len() - 1]]).collect();
    project.write("ids", Vec::from_iter(ends).join("\n"));
    let run = project.shell("xargs -d '\\n' -a ids twinsor verify --runner pytorch --json");
    let results = run.json()["results"].as_array().unwrap().clone();
    let unfit = results
        .iter()
        .filter(|one| !["exact", "close"].contains(&one["verdict"].as_str().unwrap()));
    let unfit: Vec<_> = unfit
        .map(|one| format!("{}: {} {}", one["case"], one["verdict"], one["message"]))
        .collect();
    assert!(
        unfit.is_empty() && !run.stderr.contains("warning"),
        "{}\n{}",
        unfit.join("\n"),
        run.stderr
    );
    let called: BTreeSet<_> = results
        .iter()
        .flat_map(|one| one["ops"].as_array().unwrap())
        .filter_map(|op| op.as_str())
        .collect();
    let missed: Vec<_> = aten::core_ops().filter(|op| !called.contains(op)).collect();
    assert!(missed.is_empty(), "{missed:?}");
}

#[test]
fn any_other_op_gets_a_guess_or_the_reason_why_not() {
    let project = Project::new();
    project.run("new special_entr").expect(0, &["fit its inputs"]);
    project.run("new add.out").expect(0, &["fit its inputs"]);
    assert!(project.read("cases/add.toml").contains("add.out(x, other, out=out)"));
    project.run("list").expect(0, &["special_entr/"]);
    project.run("new _print").expect(2, &["cannot be compared: it gives no tensor or number"]);
    project.run("new llm::rope").expect(2, &["twinsor list --op llm::rope"]);
    project.run("new interpolat").expect(2, &["did you mean `F.interpolate`?"]);
}
