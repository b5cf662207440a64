//! Brings an expectations file in line with a run. What a person typed in it stays as it is
//! wherever it still holds.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use toml_edit::{DocumentMut, Table, value};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::files::read_text;
use twinsor_core::outcome::{Bounds, Outcome, Severity, Verdict, describe_cause};
use twinsor_judge::{Expectation, Selector};
use twinsor_protocol::wire::Hello;
use twinsor_report::is_compared;

use super::declined;
use super::edit::{self, table, tables};

/// A case, and what the runner made of it before any expectation was applied.
pub type Observed<'a> = (&'a Case, &'a Outcome);

pub struct Update<'a> {
    pub entries: &'a [Expectation],
    pub hello: &'a Hello,
    pub seen: &'a [Observed<'a>],
    /// Whether every case was run. If not, an entry may hold for cases that were not seen.
    pub is_whole: bool,
    /// Why failures are known. Without it they are not listed.
    pub reason: Option<&'a str>,
}

#[derive(Default)]
pub struct Changes<'a> {
    pub added: usize,
    pub bounded: usize,
    pub narrowed: usize,
    pub removed: usize,
    pub unlisted: Vec<&'a Outcome>,
    /// The entries of included files that the run has shown to be untrue, at least in part.
    pub stale: Vec<&'a Expectation>,
}

impl<'a> Update<'a> {
    pub fn write(&self, path: &Path) -> Result<Changes<'a>> {
        let old = path.exists().then(|| read_text(path)).transpose()?;
        let mut document: DocumentMut = old
            .as_deref()
            .unwrap_or_default()
            .parse()
            .map_err(|cause| Diagnostic::io("read", path, cause))?;
        let mut changes = Changes::default();
        let mut listed = HashSet::new();
        // From the last, so that the positions of the others stay right.
        for entry in self.entries.iter().rev().filter(|entry| entry.holds_for(self.hello)) {
            let selected = self.seen.iter().filter(|(case, _)| entry.selector.selects(case));
            let selected: Vec<_> = selected.copied().collect();
            let bounds = self.lacking_bounds(entry, &selected).filter(|_| !entry.is_included);
            let is_listed = |(case, outcome): &&Observed| match bounds {
                Some(_) => entry.explains(outcome),
                None => entry.excuses(case, outcome),
            };
            listed.extend(selected.iter().filter(is_listed).map(|(case, _)| &case.id));
            if entry.is_included {
                changes.stale.extend(self.narrowed(entry, &selected).map(|_| entry));
                continue;
            }
            let Some(table) = tables(&mut document, entry.table()).get_mut(entry.position) else {
                continue;
            };
            if let Some(bounds) = &bounds {
                edit::set_bounds(table, bounds);
                changes.bounded += 1;
            }
            match self.narrowed(entry, &selected) {
                None => {}
                Some((_, kept)) if kept.is_empty() => {
                    edit::remove(&mut document, entry.table(), entry.position);
                    changes.removed += 1;
                }
                Some((key, kept)) => {
                    edit::set_list(table, key, kept);
                    changes.narrowed += 1;
                }
            }
        }
        let new: Vec<_> =
            self.seen.iter().filter(|(case, _)| !listed.contains(&case.id)).copied().collect();
        for verdict in [Verdict::Unsupported, Verdict::Partial] {
            let left = new.iter().filter(|seen| seen.1.verdict == verdict).copied().collect();
            for table in declined::entries(verdict, left, self.is_whole.then_some(self.seen)) {
                tables(&mut document, verdict.name()).push(table);
                changes.added += 1;
            }
        }
        let mut failures: Vec<_> = new.into_iter().filter(|seen| seen.1.failed).collect();
        match self.reason {
            None => changes.unlisted = failures.iter().map(|seen| seen.1).collect(),
            Some(reason) => {
                let shared = self.is_whole.then(|| by_cause(&mut failures, reason));
                for table in shared.into_iter().flatten().chain(known(failures, reason)) {
                    tables(&mut document, "known").push(table);
                    changes.added += 1;
                }
            }
        }
        if old.is_none() || changes.added + changes.bounded + changes.narrowed + changes.removed > 0
        {
            // Runners of one library may share a file through a link.
            let path = &path.canonicalize().unwrap_or(path.into());
            twinsor_core::files::write_atomically(
                path,
                document.to_string().trim_start().as_bytes(),
            )?;
        }
        Ok(changes)
    }

    /// Those of the failures that a known entry lists, if it has none yet. A part of its cases sets
    /// none that it can do without, since they would bind the others too.
    fn lacking_bounds(&self, entry: &Expectation, selected: &[Observed]) -> Option<Bounds> {
        let failures = || {
            let explained = selected.iter().filter(|(_, outcome)| entry.explains(outcome));
            explained.filter(|(case, _)| !case.raises)
        };
        let is_seen = |id: &String| selected.iter().any(|(case, _)| case.id == *id);
        let ids = &entry.selector.ids;
        let has_all = self.is_whole || (!ids.is_empty() && ids.iter().all(is_seen));
        let is_due = has_all || failures().any(|(case, outcome)| !entry.excuses(case, outcome));
        let mut bounds = Bounds::default();
        failures().for_each(|(_, outcome)| bounds.widen(outcome));
        let is_lacking = entry.is_known() && entry.bounds.is_none() && entry.causes.is_empty();
        Some(bounds).filter(|bounds| is_lacking && is_due && *bounds != Bounds::default())
    }

    /// A key of `entry` and the values that are left of it, if the run has shown some to be untrue.
    /// A case that was not run, or not compared, shows nothing.
    fn narrowed(
        &self,
        entry: &Expectation,
        selected: &[Observed],
    ) -> Option<(&'static str, Vec<String>)> {
        let refutes = |(case, outcome): &Observed| match entry.verdict {
            Verdict::Partial if !entry.causes.is_empty() && case.grad.is_empty() => false,
            Verdict::Unsupported => is_compared(outcome),
            _ => outcome.verdict.is_identical(),
        };
        // The ids that are left of those that `part` selects, if any is gone.
        let left = |part: Selector| {
            let own = selected.iter().filter(|(case, _)| part.selects(case));
            let (gone, left): (Vec<&Observed>, _) = own.partition(|seen| refutes(seen));
            let ids = left.into_iter().map(|(case, _)| case.id.clone());
            (!gone.is_empty()).then(|| ids.collect::<Vec<_>>())
        };
        let holds = |part| left(part).is_none_or(|ids| !ids.is_empty());
        let by_id = |id: &String| Selector { ids: vec![id.clone()], ..Selector::default() };
        let Selector { ops, dtypes, ids, .. } = &entry.selector;
        let (key, before, kept): (_, _, Vec<String>) = if !self.is_whole {
            let is_gone = |id| selected.iter().any(|seen| seen.0.id == id && refutes(seen));
            ("id", ids.clone(), ids.iter().filter(|id| !is_gone(id.as_str())).cloned().collect())
        } else if entry.is_known() && !entry.causes.is_empty() {
            // It holds for an op until some of its cases pass, and none has that cause.
            let holds = |op: Option<&String>| {
                let has_op = |case: &Case| op.is_none_or(|op| case.ops().contains(&op.as_str()));
                let own = || selected.iter().filter(|(case, _)| has_op(case));
                own().any(|(_, outcome)| entry.explains(outcome)) || !own().any(refutes)
            };
            if ops.is_empty() {
                return (!holds(None)).then(|| ("op", Vec::new()));
            }
            ("op", ops.clone(), ops.iter().filter(|op| holds(Some(op))).cloned().collect())
        } else if entry.is_known() && ids.is_empty() {
            // Every case that it selects must fail.
            return Some(("id", left(Selector::default())?));
        } else if entry.is_known() {
            let kept = ids.iter().flat_map(|id| left(by_id(id)).unwrap_or(vec![id.clone()]));
            ("id", ids.clone(), kept.collect())
        } else if !entry.causes.is_empty() {
            // Any gradient that is there now must stay.
            let has_gradient = |op: &String| {
                selected
                    .iter()
                    .any(|own| refutes(own) && !own.0.raises && own.0.ops().contains(&op.as_str()))
            };
            let all = || BTreeSet::from_iter(selected.iter().flat_map(|own| own.0.ops()));
            let before = if ops.is_empty() {
                all().into_iter().map(String::from).collect()
            } else {
                ops.clone()
            };
            ("op", before.clone(), before.into_iter().filter(|op| !has_gradient(op)).collect())
        } else if !ops.is_empty() {
            let by_op = |op: &String| Selector { ops: vec![op.clone()], ..Selector::default() };
            ("op", ops.clone(), ops.iter().filter(|op| holds(by_op(op))).cloned().collect())
        } else if !ids.is_empty() {
            ("id", ids.clone(), ids.iter().filter(|id| holds(by_id(id))).cloned().collect())
        } else if !dtypes.is_empty() {
            let by_dtype = |dtype| Selector { dtypes: vec![dtype], ..Selector::default() };
            let kept = dtypes.iter().filter(|dtype| holds(by_dtype(**dtype)));
            let before = dtypes.iter().map(ToString::to_string).collect();
            ("dtype", before, kept.map(ToString::to_string).collect())
        } else {
            return (!holds(Selector::default())).then(|| ("id", Vec::new()));
        };
        (kept != before).then_some((key, kept))
    }
}

/// An entry for each cause that a trial has found for many failures that are no bugs. Takes those.
fn by_cause(failures: &mut Vec<Observed>, reason: &str) -> Vec<Table> {
    let cause = |outcome: &Outcome| outcome.cause.clone().filter(|_| !outcome.severity().is_bug());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (case, outcome) in failures.iter() {
        cause(outcome)
            .into_iter()
            .for_each(|own| groups.entry(own).or_default().push((*case, *outcome)));
    }
    groups.retain(|_, cases| cases.len() >= declined::MANY);
    failures.retain(|(_, outcome)| cause(outcome).is_none_or(|own| !groups.contains_key(&own)));
    let entry = |(cause, mut cases): (String, Vec<Observed>)| {
        // A chain adds an op only if none of its own is listed.
        cases.sort_by_key(|(case, _)| case.ops().len());
        let mut ops = BTreeSet::new();
        for own in cases.iter().map(|(case, _)| case.ops()) {
            if !own.iter().any(|op| ops.contains(op)) {
                ops.extend(own);
            }
        }
        let reason = format!("{reason}: {}", describe_cause(&cause));
        let mut table = table(&reason, "op", ops.into_iter().map(String::from).collect());
        table["cause"] = value(cause);
        // A convention has no degrees, but an error has.
        let mut bounds = Bounds::default();
        let imprecise = cases.iter().filter(|own| own.1.severity() == Severity::Imprecise);
        imprecise.for_each(|(_, outcome)| bounds.widen(outcome));
        edit::set_bounds(&mut table, &bounds);
        table
    };
    groups.into_iter().map(entry).collect()
}

/// Entries by id. Cases share one only if they have the same bounds.
fn known(failures: Vec<Observed>, reason: &str) -> Vec<Table> {
    let mut groups = IndexMap::new();
    for (case, outcome) in failures {
        let mut rest = Table::new();
        if outcome.verdict != Verdict::Different {
            rest["verdict"] = value(outcome.verdict.name());
        }
        let bounds = if case.raises { Bounds::default() } else { Bounds::of(outcome) };
        edit::set_bounds(&mut rest, &bounds);
        let (_, ids) = groups.entry(rest.to_string()).or_insert((rest, Vec::new()));
        ids.push(case.id.clone());
    }
    let entry = |(rest, ids): (Table, _)| {
        let mut table = table(reason, "id", ids);
        table.extend(rest);
        table
    };
    groups.into_values().map(entry).collect()
}
