//! The key `shortcut`: lines that give a case's outputs more cheaply, for the oracle alone.

use indexmap::IndexSet;
use twinsor_core::case::ALL_ITEMS;
use twinsor_core::diagnostic::Diagnostics;
use twinsor_core::document::Entry;
use twinsor_protocol::Step;

use super::steps::StepBuilder;

/// `builder` knows the inputs and nothing else. `run` has the steps that runners get.
pub fn parse(
    entry: &Entry,
    mut builder: StepBuilder,
    run: &[Step],
    outputs: &IndexSet<String>,
    to: &mut Diagnostics,
) -> Option<Vec<Step>> {
    builder.add(&entry.node, to).then_some(())?;
    let assigned = builder.assigned();
    if let Some(name) = outputs.iter().find(|name| !assigned.contains(name)) {
        let error = entry.key_span.error(format!("the shortcut does not give `{name}`"));
        to.push(error.help("it must assign every output; list those in `outputs`"));
        return None;
    }
    // Only a run of PyTorch could tell how many items there are.
    let has_list = |step: &&Step| step.results.iter().any(|name| name.ends_with(ALL_ITEMS));
    if let Some(step) = run.iter().find(has_list) {
        let error = entry.key_span.error(format!("`{}` in `run` returns a list", step.op));
        to.push(error.help("beside a shortcut, give each item a name: `a, b = ...`"));
        return None;
    }
    Some(builder.steps)
}
