//! `reports/summary.json`.

use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;

use super::Totals;
use crate::doc::{Diagnostic, Result};
use crate::judge::{Outcome, Verdict};
use crate::run::Roster;

#[derive(Serialize)]
pub struct Summary<'a> {
    format: u32,
    totals: IndexMap<&'static str, usize>,
    /// How many results fail the run.
    failed: usize,
    twinsor: &'static str,
    /// The version that made the goldens, unless they were frozen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runners: Vec<RunnerInfo>,
    results: &'a [Outcome],
}

#[derive(Clone, Default, Serialize)]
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
    pub fn of(roster: &Roster) -> Vec<Self> {
        let present = roster.members.iter().map(|member| {
            let hello = member.hello.clone();
            Self {
                name: member.name.clone(),
                version: hello.version,
                device: hello.device,
                driver: hello.driver,
                unavailable: None,
            }
        });
        let absent = roster.absent.iter().map(|absent| Self {
            name: absent.name.clone(),
            unavailable: Some(absent.fault.message.clone()),
            ..Self::default()
        });
        present.chain(absent).collect()
    }
}

impl<'a> Summary<'a> {
    const FILE: &'static str = "summary.json";

    pub fn new(results: &'a [Outcome]) -> Self {
        let counted = Totals::of(results);
        let totals = Verdict::ALL
            .into_iter()
            .map(|(name, verdict)| (name, counted.count(verdict)))
            .collect();
        Self {
            format: 1,
            totals,
            failed: counted.failed,
            twinsor: env!("CARGO_PKG_VERSION"),
            torch: None,
            runners: Vec::new(),
            results,
        }
    }

    /// Removes the summary of an earlier run, so that it cannot pass for that of one that fails to end.
    pub fn discard(reports: &Path) {
        let _ = std::fs::remove_file(reports.join(Self::FILE));
    }

    pub fn to_json(&self) -> Result<String> {
        let text = serde_json::to_string(self)
            .map_err(|cause| Diagnostic::new(format!("cannot make the summary: {cause}")))?;
        // One result a line. Quotes inside strings are escaped, so these marks occur nowhere else.
        Ok(text.replace("{\"case\":", "\n{\"case\":") + "\n")
    }

    /// Returns the text that it wrote.
    pub fn write(&self, reports: &Path) -> Result<String> {
        let text = self.to_json()?;
        crate::tree::write_atomically(&reports.join(Self::FILE), text.as_bytes()).map(|()| text)
    }
}
