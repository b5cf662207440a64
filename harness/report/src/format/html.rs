//! `reports/report.html`: the files of `page/` around the run's data, which `page/data.js` unpacks.

use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::text::{clipped, one_line, visible};

use super::failure::{headline, not_compared, severity};
use crate::analysis::{Analysis, caveats};
use crate::grouping::subjects;
use crate::record::summary::Change;

const TEMPLATE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPTS: [&str; 8] = [
    include_str!("page/dom.js"),
    include_str!("page/data.js"),
    include_str!("page/overview.js"),
    include_str!("page/tensor.js"),
    include_str!("page/files.js"),
    include_str!("page/layers.js"),
    include_str!("page/result.js"),
    include_str!("page/main.js"),
];

/// Bytes of data, so that the page stays under 10 MB, and the part of them for one-line notes.
const LIMIT: usize = 9_500_000;
const NOTES: usize = 1_500_000;
/// How many wrong tensors of a result are described, and the characters of a long message.
const DIFFERENCES: usize = 4;
const MESSAGE: usize = 3000;
/// How many caveats of one kind are listed.
const CAVEATS: usize = 200;

/// Values that repeat are stored once.
struct Pool<T>(IndexSet<T>);

impl<T: Hash + Eq> Pool<T> {
    fn new() -> Self {
        Self(IndexSet::new())
    }

    fn place(&mut self, value: T) -> usize {
        self.0.insert_full(value).0
    }
}

/// Every result, in a few bytes each.
#[derive(Serialize)]
struct Table {
    words: Vec<String>,
    notes: Vec<String>,
    /// Lists of places in `words`.
    ops: IndexSet<Vec<usize>>,
    /// The start and the end of the id in `words`, and the ops.
    cases: Vec<[usize; 3]>,
    /// The case, the runner in `words`, the verdict, whether it fails, the millionths of its
    /// allowance that it uses, the note, and from 1 the change and the verdict before it.
    results: Vec<[usize; 8]>,
}

pub fn render(analysis: &Analysis) -> String {
    let table = embedded(&Table::new(analysis));
    let overview = embedded(&overview(analysis));
    let details = details(analysis, LIMIT.saturating_sub(table.len() + overview.len()));
    let data =
        format!("{{\"overview\":{overview},\n\"table\":{table},\n\"details\":{{{details}}}}}");
    // The data goes last, so that nothing in it is taken for a slot.
    let page =
        TEMPLATE.replacen("/*STYLE*/", STYLE, 1).replacen("/*SCRIPT*/", &SCRIPTS.join("\n"), 1);
    page.replacen("/*DATA*/", &data, 1)
}

/// JSON that cannot end the script element that it stands in.
fn embedded(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or("null".into()).replace('<', "\\u003c")
}

impl Table {
    fn new(analysis: &Analysis) -> Self {
        let (mut words, mut notes, mut ops) = (Pool::new(), Pool::new(), Pool::new());
        let (mut cases, mut results, mut noted) = (Vec::new(), Vec::new(), 0);
        let (mut last, mut runners) = (None, BTreeMap::new());
        notes.place(String::new());
        for entry in &analysis.summary.results {
            if last.replace(&entry.case) != Some(&entry.case) {
                let (start, end) =
                    entry.case.split_at(entry.case.rfind('/').map_or(0, |at| at + 1));
                let own = subjects(entry).iter().map(|op| words.place(one_line(op))).collect();
                cases.push([
                    words.place(one_line(start)),
                    words.place(one_line(end)),
                    ops.place(own),
                ]);
            }
            let note = note(entry);
            let note = notes.0.get_index_of(&note).unwrap_or_else(|| {
                noted += note.len();
                if noted > NOTES { 0 } else { notes.place(note) }
            });
            results.push([
                cases.len() - 1,
                *runners
                    .entry(&entry.runner)
                    .or_insert_with(|| words.place(one_line(&entry.runner))),
                entry.verdict as usize,
                entry.failed.into(),
                (entry.used.unwrap_or(0.0) * 1e6).ceil() as usize,
                note,
                entry.change.map_or(0, |change| change as usize + 1),
                entry.was.map_or(0, |was| was as usize + 1),
            ]);
        }
        let [words, notes] = [words, notes].map(|pool| pool.0.into_iter().collect());
        Self { words, notes, ops: ops.0, cases, results }
    }
}

/// All that the page says of a result that has no details.
fn note(outcome: &Outcome) -> String {
    let listed = outcome.listed.iter().map(|reason| format!("expected: {reason}"));
    let warnings = outcome.warnings.iter().map(|warning| format!("warning: {warning}"));
    let overrides = outcome.overrides.iter().map(|tolerance| format!("tolerance: {tolerance}"));
    let overrides =
        overrides.chain(outcome.conventions.iter().map(|name| format!("convention: {name}")));
    let unchecked = outcome.unchecked.iter().map(|one| {
        format!("unchecked: {} of the {} elements of {}", one.count(), one.of, one.output)
    });
    let lines = [headline(outcome)].into_iter().filter(|line| !line.is_empty());
    let lines: Vec<_> =
        lines.chain(listed).chain(warnings).chain(overrides).chain(unchecked).collect();
    clipped(&visible(&lines.join("\n")), 500)
}

fn overview(analysis: &Analysis) -> Value {
    let runners = analysis.runners().map(|(runner, totals)| {
        json!({
            "name": runner.name,
            "about": runner.unavailable.clone().unwrap_or_else(|| runner.about()),
            "available": runner.unavailable.is_none(),
            "identical": totals.identical(),
            "due": totals.due(),
        })
    });
    let findings = analysis.findings.iter().map(|finding| {
        let example = &analysis.summary.results[finding.example];
        json!({
            "title": finding.title(|part| clipped(part, 60)),
            "severity": finding.severity,
            "cause": finding.cause,
            "extent": analysis.extent(finding),
            "gist": finding.hint.clone().unwrap_or_else(|| headline(example)),
            "isNew": finding.is_new,
            "example": finding.example,
            "members": finding.members,
        })
    });
    seen(json!({
        "passes": analysis.conclusion.passes(),
        "line": analysis.totals.to_string(),
        "status": analysis.status(one_line),
        "changes": analysis.changes(),
        "caveats": caveats::lines(&analysis.caveats, CAVEATS),
        "provenance": analysis.provenance(),
        "verdicts": Verdict::ALL.map(|(name, _)| name),
        "changeNames": Change::ALL.map(|(name, _)| name),
        "runners": runners.collect::<Value>(),
        "findings": findings.collect::<Value>(),
        "severities": analysis.severities(),
        "settings": analysis.summary.settings,
        "removed": analysis.summary.baseline.as_ref().map(|since| &since.removed),
    }))
}

/// The fields of an object with as many failures in full as `room` bytes hold: each finding's
/// example, then those that have pictures, then the rest.
fn details(analysis: &Analysis, mut room: usize) -> String {
    let (results, stored) = (&analysis.summary.results, &analysis.record.details.failures);
    let examples = analysis.findings.iter().map(|finding| finding.example);
    let rest = (0..results.len())
        .filter(|&at| results[at].failed || results[at].verdict == Verdict::Known);
    let order: IndexSet<_> = examples.chain(stored.keys().copied()).chain(rest).collect();
    let mut fields = Vec::new();
    for (at, entry) in order.into_iter().filter_map(|at| Some((at, results.get(at)?))) {
        let Outcome { message, listed, differences, diff, warnings, stderr, source, rerun, .. } =
            &entry.outcome;
        let (first, others) = differences.split_at(differences.len().min(DIFFERENCES));
        let others: Vec<_> = others.iter().map(|one| one.output.as_str()).collect();
        let text = seen(json!({
            "message": clipped(message, MESSAGE),
            "severity": severity(entry),
            "unexplained": entry.unexplained,
            "listed": listed,
            "differences": first,
            "others": clipped(&others.join(", "), 300),
            "diff": diff,
            "warnings": Vec::from_iter(warnings.iter().cloned().chain(not_compared(&entry.outcome))),
            "stderr": stderr,
            "source": source,
            "rerun": rerun,
        }));
        let pictures = embedded(&seen(json!(stored.get(&at))));
        let text = embedded(&text);
        let Some(left) = room.checked_sub(text.len() + 32) else { break };
        let pictures = if pictures.len() <= left { &pictures } else { "null" };
        room = left.saturating_sub(pictures.len());
        fields.push(format!("\n\"{at}\":[{text},{pictures}]"));
    }
    fields.join(",")
}

/// `value` with every string in it made `visible`.
fn seen(mut value: Value) -> Value {
    fn visit(value: &mut Value) {
        match value {
            Value::String(text) => {
                if let std::borrow::Cow::Owned(spelled) = visible(text) {
                    *text = spelled;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(visit),
            Value::Object(fields) => fields.values_mut().for_each(visit),
            _ => {}
        }
    }
    visit(&mut value);
    value
}
