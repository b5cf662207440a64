//! A summary with its details: all that is stored of a run.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::outcome::Outcome;

use super::details::{self, DETAILED, Detail, Details, Images};
use super::summary::Summary;
use crate::analysis::findings::findings;
use crate::analysis::settings::offered;
use crate::grouping::GroupKey;

/// The version of `details.json`.
const FORMAT: u32 = 1;

/// About what the page can hold of images.
const IMAGE_BYTES: usize = 8_000_000;

pub struct RunRecord {
    pub summary: Summary,
    pub details: Details,
}

/// Makes the record of a comparison, whose details come with its results and cannot be had later.
#[derive(Default)]
pub struct Collector {
    outcomes: Vec<Outcome>,
    details: Details,
    groups: HashSet<GroupKey>,
    image_bytes: usize,
}

fn digest(summary: &str) -> String {
    blake3::hash(summary.as_bytes()).to_string()
}

impl RunRecord {
    /// The text of the summary, to which the details are now tied.
    pub fn seal(&mut self) -> Result<String> {
        for entry in &mut self.summary.results {
            entry.raises |= self.details.cases.get(&entry.case).is_some_and(|facts| facts.raises);
            entry.outcome.severity = entry.failed.then(|| entry.severity());
        }
        self.summary.findings = findings(self).iter().map(|one| one.stored(self)).collect();
        self.summary.settings = offered(self);
        let text = self.summary.finish()?;
        (self.details.format, self.details.summary) = (FORMAT, digest(&text));
        Ok(text)
    }

    /// From a folder of reports, or from the summary in one. The error says why there are no details.
    pub fn read(path: &Path) -> Result<(Self, Option<Diagnostic>)> {
        let path = Summary::locate(path);
        let (summary, text) = Summary::read(&path)?;
        let path = path.with_file_name(details::FILE);
        let read = || -> std::result::Result<Details, String> {
            let bytes = fs::read(&path).map_err(|cause| cause.to_string())?;
            let details: Details = serde_json::from_slice(&bytes)
                .map_err(|cause| format!("it is damaged, or from another version: {cause}"))?;
            match details.format {
                FORMAT if details.summary == digest(&text) => Ok(details),
                FORMAT => Err("it is from another run than the summary beside it".into()),
                other => Err(format!("it has format {other}, and this Twinsor reads {FORMAT}")),
            }
        };
        Ok(match read() {
            Ok(details) => (Self { summary, details }, None),
            Err(cause) => (
                Self { summary, details: Details::default() },
                Some(Diagnostic::io("read", &path, cause)),
            ),
        })
    }
}

impl Collector {
    /// Keeps `detail` if it is the first of its group, or while there is room.
    pub fn add(&mut self, outcome: Outcome, detail: Detail) {
        if detail.preview.is_some() || detail.images.is_some() || !detail.layers.is_empty() {
            let has_room = self.details.failures.len() < DETAILED && self.image_bytes < IMAGE_BYTES;
            if self.groups.insert(GroupKey::of(&outcome)) || has_room {
                if let Some(Images { golden, current, diff, .. }) = &detail.images {
                    self.image_bytes += golden.len() + current.len();
                    self.image_bytes += diff.as_ref().map_or(0, String::len);
                }
                self.details.failures.insert(self.outcomes.len(), detail);
            }
        }
        self.outcomes.push(outcome);
    }

    pub fn finish(self) -> RunRecord {
        RunRecord { summary: Summary::new(self.outcomes), details: self.details }
    }
}
