//! Brings an expectations file in line with a run. What a person typed in it stays as it is
//! wherever it still holds.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, value};
use twinsor_protocol::wire::Hello;

use crate::case::Case;
use crate::doc::{Diagnostic, Result, decode_text};
use crate::judge::{Entry, Outcome, Selector, Verdict};

/// A case, and what the runner made of it before any expectation was applied.
pub type Seen<'a> = (&'a Case, &'a Outcome);

pub struct Update<'a> {
    pub entries: &'a [Entry],
    pub hello: &'a Hello,
    pub seen: &'a [Seen<'a>],
    /// Whether every case was run. If not, an entry may hold for cases that were not seen.
    pub is_whole: bool,
    /// Why failures are known. Without it they are not listed.
    pub reason: Option<&'a str>,
}

#[derive(Default)]
pub struct Changes<'a> {
    pub added: usize,
    pub narrowed: usize,
    pub removed: usize,
    pub unlisted: Vec<&'a Outcome>,
}

impl<'a> Update<'a> {
    pub fn write(&self, path: &Path) -> Result<Changes<'a>> {
        let old = match std::fs::read(path) {
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                return Err(Diagnostic::io("read", path, cause));
            }
            bytes => bytes.ok().and_then(|bytes| decode_text(&bytes)),
        };
        let mut document: DocumentMut = old
            .as_deref()
            .unwrap_or_default()
            .parse()
            .map_err(|cause| Diagnostic::io("read", path, cause))?;
        let mut changes = Changes::default();
        let entries = || self.entries.iter().filter(|entry| entry.holds_for(self.hello));
        // From the last, so that the positions of the others stay right.
        for entry in entries().rev() {
            self.revise(entry, tables(&mut document, entry.kind), &mut changes);
        }
        let is_listed = |(case, outcome): &&Seen| {
            entries().any(|entry| entry.selector.selects(case) && entry.explains(outcome))
        };
        let new: Vec<_> = self
            .seen
            .iter()
            .filter(|seen| !seen.1.verdict.is_identical() && !is_listed(seen))
            .copied()
            .collect();
        for verdict in [Verdict::Unsupported, Verdict::Partial] {
            for table in self.declined(
                verdict,
                new.iter().filter(|seen| seen.1.verdict == verdict).copied().collect(),
            ) {
                tables(&mut document, verdict.name()).push(table);
                changes.added += 1;
            }
        }
        let failures = new.into_iter().filter(|seen| seen.1.failed);
        match self.reason {
            None => changes.unlisted = failures.map(|seen| seen.1).collect(),
            Some(reason) => {
                for table in known(failures, reason) {
                    tables(&mut document, "known").push(table);
                    changes.added += 1;
                }
            }
        }
        if old.is_none() || changes.added + changes.narrowed + changes.removed > 0 {
            // Runners of one library may share a file through a link.
            let path = &path.canonicalize().unwrap_or(path.into());
            crate::tree::write_atomically(path, document.to_string().trim_start().as_bytes())?;
        }
        Ok(changes)
    }

    /// Takes out of `entry` what it no longer explains.
    fn revise(&self, entry: &Entry, tables: &mut ArrayOfTables, changes: &mut Changes) {
        let selected: Vec<_> =
            self.seen.iter().filter(|(case, _)| entry.selector.selects(case)).collect();
        let explained = || {
            selected.iter().filter(|(_, outcome)| entry.explains(outcome)).map(|(case, _)| *case)
        };
        let passing = || selected.iter().filter(|(_, outcome)| outcome.verdict.is_identical());
        // A failure that got worse keeps its entry, and with it the reason why it was known.
        let failing =
            || selected.iter().filter(|(_, outcome)| outcome.failed).map(|(case, _)| *case);
        let Selector { ops, dtypes, ids, .. } = &entry.selector;
        let (key, before, kept): (_, _, Vec<String>) = match entry.kind {
            "known" if passing().count() == 0 && (!self.is_whole || failing().count() > 0) => {
                return;
            }
            "known" if self.is_whole => {
                ("id", usize::MAX, failing().map(|case| case.id.clone()).collect())
            }
            _ if !self.is_whole || !ids.is_empty() && ops.is_empty() => {
                let holds = |id: &&String| match self.is_whole {
                    true => explained().any(|case| {
                        Selector { ids: vec![(*id).clone()], ..Selector::default() }.selects(case)
                    }),
                    false => !passing().any(|(case, _)| case.id == **id),
                };
                ("id", ids.len(), ids.iter().filter(holds).cloned().collect())
            }
            _ if explained().count() == 0 => ("", 1, Vec::new()),
            _ if !ops.is_empty() => (
                "op",
                ops.len(),
                ops.iter()
                    .filter(|op| explained().any(|case| case.ops().contains(&op.as_str())))
                    .cloned()
                    .collect(),
            ),
            _ => {
                let holds = |dtype: &&_| {
                    explained().any(|case| Selector::dtypes_of(case).any(|own| own == **dtype))
                };
                (
                    "dtype",
                    dtypes.len(),
                    dtypes.iter().filter(holds).map(ToString::to_string).collect(),
                )
            }
        };
        match tables.get_mut(entry.position) {
            _ if kept.len() == before => {}
            Some(table) if !kept.is_empty() => {
                table[key] = list(kept);
                changes.narrowed += 1;
            }
            _ => {
                tables.remove(entry.position);
                changes.removed += 1;
            }
        }
    }

    /// Entries for `left`: by dtype or op where every case of it is declined so, else by id.
    fn declined(&self, verdict: Verdict, mut left: Vec<Seen>) -> Vec<Table> {
        let is_total = |selector: &Selector| {
            self.seen.iter().all(|(case, outcome)| {
                !selector.selects(case)
                    || outcome.verdict == verdict
                    || outcome.verdict == Verdict::Unsupported
            })
        };
        let mut tables = Vec::new();
        // A part of the cases says nothing about a whole dtype or op.
        for key in ["dtype", "op"].into_iter().filter(|_| self.is_whole) {
            let options = |case: &Case| -> Vec<(String, Selector)> {
                match key {
                    "dtype" => Selector::dtypes_of(case)
                        .map(|dtype| {
                            (
                                dtype.to_string(),
                                Selector { dtypes: vec![dtype], ..Selector::default() },
                            )
                        })
                        .collect(),
                    _ => case
                        .ops()
                        .into_iter()
                        .map(|op| {
                            (op.into(), Selector { ops: vec![op.into()], ..Selector::default() })
                        })
                        .collect(),
                }
            };
            let mut chosen: IndexMap<_, _> =
                left.iter().flat_map(|(case, _)| options(case)).collect();
            chosen.retain(|_, selector| is_total(selector));
            chosen.sort_keys();
            let (covered, rest): (Vec<Seen>, _) = left
                .into_iter()
                .partition(|(case, _)| chosen.values().any(|selector| selector.selects(case)));
            left = rest;
            let messages: IndexSet<_> =
                covered.iter().map(|(_, outcome)| outcome.message.as_str()).collect();
            let reason = if messages.len() == 1 {
                messages[0].into()
            } else {
                format!(
                    "the runner declines every case with such a{}",
                    if key == "op" { "n op" } else { " dtype" }
                )
            };
            tables.extend(
                (!chosen.is_empty()).then(|| table(&reason, key, chosen.into_keys().collect())),
            );
        }
        let mut by_message = IndexMap::<_, Vec<_>>::new();
        for (case, outcome) in left {
            by_message.entry(&outcome.message).or_default().push(case.id.clone());
        }
        tables.extend(by_message.into_iter().map(|(message, ids)| table(message, "id", ids)));
        tables
    }
}

/// Entries by id. Cases share one only if their errors are of one size, so that its bound means
/// something for each.
fn known<'a>(failures: impl Iterator<Item = Seen<'a>>, reason: &str) -> Vec<Table> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (case, outcome) in failures {
        // The next power of ten, or two, five times one, that leaves room for another machine's rounding.
        let error = outcome.max_error() * 1.1;
        let steps = [1, 2, 5, 10].map(|step| format!("{step}e{}", error.log10().floor()));
        let bound = steps.into_iter().find(|bound| {
            bound.parse().is_ok_and(|bound: f64| bound >= error && bound.is_finite())
        });
        groups.entry((outcome.verdict.name(), bound)).or_default().push(case.id.clone());
    }
    let entry = |((verdict, bound), ids): ((&str, Option<String>), _)| {
        let mut table = table(reason, "id", ids);
        if verdict != Verdict::Different.name() {
            table["verdict"] = value(verdict);
        }
        table.extend(
            bound
                .and_then(|bound| bound.parse::<toml_edit::Value>().ok())
                .map(|bound| ("max_error", bound)),
        );
        table
    };
    groups.into_iter().map(entry).collect()
}

fn table(reason: &str, key: &str, values: Vec<String>) -> Table {
    let reason = if reason.trim().is_empty() { "the runner gives no reason" } else { reason };
    [("reason", value(reason)), (key, list(values))].into_iter().collect()
}

/// On one line if it fits, and else on lines that are filled.
fn list(values: Vec<String>) -> Item {
    const WIDTH: usize = 90;
    let mut array: Array = values.into_iter().collect();
    if array.to_string().len() > WIDTH {
        let mut used = WIDTH;
        for item in array.iter_mut() {
            let length = item.as_str().map_or(0, str::len) + r#""", "#.len();
            used += length;
            if used > WIDTH {
                item.decor_mut().set_prefix("\n    ");
                used = length;
            }
        }
        array.set_trailing_comma(true);
        array.set_trailing("\n");
    }
    value(array)
}

/// The tables `[[kind]]`, even where they were typed as an inline list.
fn tables<'a>(document: &'a mut DocumentMut, kind: &str) -> &'a mut ArrayOfTables {
    let item = &mut document[kind];
    *item = Item::ArrayOfTables(std::mem::take(item).into_array_of_tables().unwrap_or_default());
    item.as_array_of_tables_mut().expect("it was just made one")
}
