//! The shipped suite has a case for every overload that PyTorch tags as `core`.

use std::collections::BTreeSet;
use std::path::Path;

use twinsor_cases::{Folders, Selection, Sweeps};
use twinsor_core::diagnostic::Diagnostics;
use twinsor_core::document;

/// `just schemas` writes this from the pinned PyTorch, and `just generated` checks that it is fresh.
const SCHEMAS: &str = include_str!("../../core/src/aten/generated/schemas.txt");

/// The overloads that the cases call with valid arguments, as their schemas name them.
fn called() -> BTreeSet<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let errors = &mut Diagnostics::default();
    let settings = document::read(&root.join("twinsor.toml"), errors).unwrap();
    let sweeps = settings.table().unwrap().get("sweeps").unwrap().table().unwrap();
    let folders = Folders::new(&root.join("cases"), &root.join("benches"));
    let sweeps = Sweeps::new(Some(sweeps), errors);
    let cases = twinsor_cases::load(&folders, &sweeps, &Selection::default(), errors);
    assert!(!errors.has_errors(), "{errors}");
    let steps = cases.iter().filter(|case| !case.raises).flat_map(|case| &case.steps);
    steps.map(|step| format!("{}.{}", step.op, step.overload).replace(".default", "")).collect()
}

#[test]
fn every_core_overload_has_a_case() {
    let core = SCHEMAS.lines().filter(|line| line.contains("  # core"));
    let core: Vec<_> = core.filter_map(|line| line.split('(').next()).collect();
    assert!(core.len() > 150, "only {} overloads are marked as core", core.len());
    let called = called();
    let missing: Vec<_> = core.into_iter().filter(|name| !called.contains(*name)).collect();
    assert!(missing.is_empty(), "no case calls {missing:?}");
}
