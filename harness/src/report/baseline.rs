//! What has changed since an earlier run.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folder::summary_at;
use super::summary::{Entry, Summary};
use crate::doc::Result;
use crate::judge::{Outcome, Verdict};

/// An error must grow by this factor to be a new failure. Another machine's rounding does less.
const WORSE: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    NewlyFailing,
    NewlyUnsupported,
    Fixed,
    Added,
}

impl Change {
    pub const ALL: [(&str, Self); 4] = [
        ("newly failing", Self::NewlyFailing),
        ("newly unsupported", Self::NewlyUnsupported),
        ("fixed", Self::Fixed),
        ("added", Self::Added),
    ];
}

/// What a summary says of its baseline, besides each result's `change`.
#[derive(Serialize, Deserialize)]
pub struct Since {
    pub regressions: usize,
    /// Whether they alone decide the exit code.
    pub regressions_only: bool,
    pub removed: Vec<Removed>,
}

#[derive(Serialize, Deserialize)]
pub struct Removed {
    pub case: String,
    pub runner: String,
    pub was: Verdict,
}

pub struct Baseline {
    summary: Summary,
    regressions_only: bool,
}

impl Baseline {
    /// `path` is a summary, or the folder that holds one.
    pub fn read(path: &Path, regressions_only: bool) -> Result<Self> {
        Ok(Self { summary: Summary::read(&summary_at(path))?.0, regressions_only })
    }

    pub fn mark(&self, summary: &mut Summary) {
        fn key(outcome: &Outcome) -> (&str, &str) {
            (&outcome.case, &outcome.runner)
        }
        let old: HashMap<_, _> = self.summary.outcomes().map(|one| (key(one), one)).collect();
        for entry in &mut summary.results {
            let before = old.get(&key(entry)).copied();
            let change = change(before, entry);
            (entry.change, entry.was) = (change, change.and(before).map(|before| before.verdict));
        }
        // A run that chose other cases cannot tell which are gone.
        let can_tell = summary.shard.is_none()
            && (summary.selection.is_empty() || summary.selection == self.summary.selection);
        let present: HashSet<_> = summary.outcomes().map(key).collect();
        let gone = self.summary.outcomes().filter(|one| can_tell && !present.contains(&key(one)));
        let removed = gone.map(|one| Removed {
            case: one.case.clone(),
            runner: one.runner.clone(),
            was: one.verdict,
        });
        summary.baseline = Some(Since {
            regressions: summary.results.iter().filter(|entry| entry.is_regression()).count(),
            regressions_only: self.regressions_only,
            removed: removed.collect(),
        });
    }
}

impl Entry {
    /// A change for the worse that no expectations file excuses. A failure of the oracle is always
    /// one, since it could hide any other.
    pub fn is_regression(&self) -> bool {
        let is_worse = matches!(self.change, Some(Change::NewlyFailing | Change::NewlyUnsupported));
        (is_worse && self.listed.is_none()) || self.verdict == Verdict::OracleError
    }
}

fn change(before: Option<&Outcome>, now: &Outcome) -> Option<Change> {
    let Some(before) = before else {
        return Some(if now.failed { Change::NewlyFailing } else { Change::Added });
    };
    let is_new = before.verdict != now.verdict;
    let is_worse = match now.verdict {
        Verdict::Exact | Verdict::Close if !before.verdict.is_identical() => {
            return Some(Change::Fixed);
        }
        Verdict::Unsupported if is_new => return Some(Change::NewlyUnsupported),
        Verdict::Partial if is_new && !before.verdict.is_declined() => {
            return Some(Change::NewlyUnsupported);
        }
        Verdict::Exact | Verdict::Close | Verdict::Unsupported | Verdict::Partial => {
            now.failed && !before.failed
        }
        Verdict::Known => before.verdict.is_identical(),
        _ => is_new || now.max_error() > WORSE * before.max_error(),
    };
    is_worse.then_some(Change::NewlyFailing)
}
