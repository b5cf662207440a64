//! The lines of `twinsor.toml` under which only a runner's bugs would fail.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;
use twinsor_core::convention::Convention;
use twinsor_core::outcome::{Declaration, Outcome, Verdict};
use twinsor_core::text::counted;

use crate::record::run::RunRecord;

/// What stands above the lines.
pub const OFFER: &str = "if the runner is meant to differ so, declare it in twinsor.toml";

#[derive(Clone, Serialize)]
pub struct Offered {
    pub runner: String,
    /// The header of the runner's table, and then a line for each setting.
    pub lines: Vec<String>,
}

/// The results that need one setting.
#[derive(Default)]
struct Need<'a> {
    results: usize,
    ops: BTreeSet<&'a str>,
    dtypes: BTreeSet<&'a str>,
}

/// A key of TOML.
fn key(text: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if text.chars().all(is_bare) { text.into() } else { serde_json::json!(text).to_string() }
}

fn scope(kind: &str, names: &BTreeSet<&str>) -> String {
    match Vec::from_iter(names.iter().copied()).join(" ") {
        names if names.is_empty() => names,
        names => format!("{kind}.{}.", key(&names)),
    }
}

pub fn offered(record: &RunRecord) -> Vec<Offered> {
    let forward_only = format!("convention.{} = true", Convention::ForwardOnly.name());
    let offer = |runner: &str| {
        let own = || record.summary.outcomes().filter(|one| one.runner == runner);
        let mut needs = IndexMap::<&str, Need>::new();
        let (bugs, others): (Vec<_>, Vec<_>) =
            own().filter(|one| one.failed).partition(|one| one.severity().is_bug());
        // A narrow accumulator hides much. Beside a bug, the small errors may well be that bug too.
        let is_beside = |bug: &Outcome, Declaration { op, dtype, .. }: &Declaration| {
            let dtypes = record.details.cases.get(&bug.case).map(|facts| &facts.dtypes);
            op.as_ref().is_some_and(|op| bug.ops.contains(op))
                && dtype.as_ref().zip(dtypes).is_some_and(|(own, all)| all.contains(own))
        };
        let hides = |own: &Declaration| {
            own.setting.starts_with("accumulate") && bugs.iter().any(|bug| is_beside(bug, own))
        };
        for outcome in others.iter().filter(|one| !one.declarations.iter().any(hides)) {
            let mut counted = BTreeSet::new();
            for Declaration { setting, op, dtype } in &outcome.declarations {
                let need = needs.entry(setting).or_default();
                need.results += usize::from(counted.insert(setting));
                need.ops.extend(op.as_deref());
                need.dtypes.extend(dtype.as_deref());
            }
        }
        let has_gradient = |case: &str| {
            record.details.cases.get(case).is_some_and(|facts| facts.grad && !facts.raises)
        };
        let with_gradients = || own().filter(|one| has_gradient(&one.case));
        let results = with_gradients()
            .filter(|one| one.verdict == Verdict::Partial && one.listed.is_none())
            .count();
        if results > 0 && !with_gradients().any(|one| one.verdict.is_identical()) {
            needs.insert(&forward_only, Need { results, ..Need::default() });
        }
        needs.sort_by_key(|setting, need| (!need.ops.is_empty(), *setting));
        // TOML takes each key once.
        let mut lines = IndexMap::new();
        for (setting, need) in needs {
            let line =
                [scope("op", &need.ops), scope("dtype", &need.dtypes), setting.into()].concat();
            let key = line.rsplit_once(" = ").map(|(key, _)| key.to_owned());
            lines.entry(key).or_insert(format!("{line}  # {}", counted(need.results, "case")));
        }
        let header = format!("[tolerance.runner.{}]", key(runner));
        let lines: Vec<_> = [header].into_iter().chain(lines.into_values()).collect();
        (lines.len() > 1).then(|| Offered { runner: runner.into(), lines })
    };
    record.summary.runners.iter().filter_map(|runner| offer(&runner.name)).collect()
}
