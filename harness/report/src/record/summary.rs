//! `reports/summary.json`.

use std::collections::BTreeMap;
use std::ops::{Deref, Not};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::files::read_text;
use twinsor_core::outcome::{Outcome, Verdict};

use super::totals::Totals;
use crate::analysis::findings::StoredFinding;
use crate::analysis::settings::Offered;

pub const FILE: &str = "summary.json";
const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    format: u32,
    #[serde(skip_deserializing)]
    totals: IndexMap<&'static str, usize>,
    /// How many results fail the run.
    #[serde(skip_deserializing)]
    failed: usize,
    /// How many elements would have passed as zero, or as anything.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    unchecked: Option<usize>,
    /// How many results rely on a declared convention.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    by_convention: Option<usize>,
    #[serde(default)]
    pub twinsor: String,
    /// The version that made the goldens, unless they were frozen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torch: Option<String>,
    /// The versions of PyTorch that made the goldens, if they were frozen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frozen_by: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runners: Vec<RunnerInfo>,
    /// The cases' seeds, each once and in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seeds: Vec<u64>,
    /// The arguments that chose the cases, unless all were run.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub selection: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Since>,
    /// The patterns that left files out of a comparison, and those that made them only warn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<Matched>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub soft: Vec<Matched>,
    /// These two are made anew from the results, whenever those are stored.
    #[serde(skip_deserializing)]
    pub(crate) findings: Vec<StoredFinding>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub(crate) settings: Vec<Offered>,
    pub results: Vec<StoredResult>,
}

/// A pattern of paths, and what it took.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Matched {
    pub pattern: String,
    /// Where it was typed.
    pub source: String,
    pub files: Vec<String>,
}

/// An outcome, and how it stands to the baseline's.
#[derive(Serialize, Deserialize)]
pub struct StoredResult {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Whether its case is an invalid program.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub raises: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// The verdict before the change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<Verdict>,
}

/// Which part of a run this is. Its digests are of the whole run, so all the parts share them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shard {
    /// Counted from 1.
    pub index: usize,
    pub count: usize,
    /// How many cases the whole run has.
    pub of: usize,
    /// A digest of those cases.
    pub cases: String,
    /// A digest of the tolerances, the expectations files and the flags that bear on verdicts.
    pub settings: String,
    /// A digest of each part of Twinsor and of the runners, by what a message calls it.
    #[serde(default)]
    pub builds: BTreeMap<String, String>,
}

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
    /// Whether it was compared, and its runner has become unavailable.
    #[serde(default)]
    pub regression: bool,
}

impl StoredResult {
    /// A change for the worse that nothing excuses. A failure that blames the case is always one,
    /// since it could hide any other.
    pub(crate) fn is_regression(&self) -> bool {
        let is_worse = matches!(self.change, Some(Change::NewlyFailing | Change::NewlyUnsupported));
        // An entry's bounds may be wider than what one of its cases needed.
        let has_grown = self.verdict == Verdict::Known && self.was == Some(Verdict::Known);
        (is_worse && (self.listed.is_none() || has_grown))
            || (self.failed && self.verdict.blames_the_case())
    }
}

impl Deref for StoredResult {
    type Target = Outcome;

    fn deref(&self) -> &Outcome {
        &self.outcome
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunnerInfo {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}

impl RunnerInfo {
    /// Its version, device and driver, as far as it told them.
    pub(crate) fn about(&self) -> String {
        let version = self.version.as_ref().map(|version| format!("version {version}"));
        let parts = [version, self.device.clone(), self.driver.clone()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Summary {
    pub fn new(results: Vec<Outcome>) -> Self {
        let entry = |outcome| StoredResult { outcome, raises: false, change: None, was: None };
        Self {
            format: FORMAT,
            twinsor: env!("CARGO_PKG_VERSION").into(),
            results: results.into_iter().map(entry).collect(),
            ..Self::default()
        }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> + Clone {
        self.results.iter().map(|entry| &entry.outcome)
    }

    pub(crate) fn totals(&self) -> Totals {
        let mut totals = Totals::of(self.outcomes());
        totals.unavailable = self.runners.iter().filter(|one| one.unavailable.is_some()).count();
        totals
    }

    pub(crate) fn counts_only_regressions(&self) -> bool {
        self.baseline.as_ref().is_some_and(|since| since.regressions_only)
    }

    /// The summary that `path` means, as a file or as a folder.
    pub(crate) fn locate(path: &Path) -> PathBuf {
        if path.is_dir() { path.join(FILE) } else { path.into() }
    }

    /// Counts the results, and gives the text of the file.
    pub(crate) fn finish(&mut self) -> Result<String> {
        let counted = self.totals();
        self.totals = Verdict::ALL.map(|(name, verdict)| (name, counted.count(verdict))).into();
        self.failed = counted.failed;
        self.unchecked = Some(counted.unchecked).filter(|count| *count > 0);
        self.by_convention = Some(counted.by_convention).filter(|count| *count > 0);
        let text = serde_json::to_string(self)
            .map_err(|cause| Diagnostic::new(format!("cannot make the summary: {cause}")))?;
        // One result a line. Quotes inside strings are escaped, so these marks occur nowhere else.
        Ok(text.replace("{\"case\":", "\n{\"case\":") + "\n")
    }

    /// The summary at `path`, and its text.
    pub(crate) fn read(path: &Path) -> Result<(Self, String)> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let unreadable = |cause: String| Diagnostic::io("read", path, cause);
        let text = read_text(path)?;
        let parsed = serde_json::from_str::<Self>(&text);
        let format = match &parsed {
            Ok(summary) => summary.format,
            Err(_) => serde_json::from_str(&text).map_or(FORMAT, |head: Head| head.format),
        };
        match parsed {
            _ if format != FORMAT => {
                Err(unreadable(format!("it has format {format}, and this Twinsor reads {FORMAT}")))
            }
            Ok(mut summary) => {
                // `failed` is optional, and no file may make a wrong result pass by leaving it out.
                for StoredResult { outcome, .. } in &mut summary.results {
                    outcome.failed |= outcome.verdict.always_fails()
                        || (outcome.verdict.blames_the_case() && outcome.listed.is_none());
                }
                Ok((summary, text))
            }
            Err(cause) => {
                Err(unreadable(format!("it is cut short, or not a summary of Twinsor's: {cause}")))
            }
        }
    }
}
