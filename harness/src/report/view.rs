//! What every report says of a run, in the same words.

use super::baseline::Change;
use super::findings::{Finding, findings};
use super::{Record, RunnerInfo, Summary, Totals};
use crate::judge::Verdict;
use crate::text::counted;

/// How many ops a finding's title names, and how many seeds are listed.
const NAMED: usize = 3;
const SEEDS: usize = 10;

pub struct View<'a> {
    pub record: &'a Record,
    pub summary: &'a Summary,
    pub totals: Totals,
    pub(super) findings: Vec<Finding>,
}

impl<'a> View<'a> {
    pub fn new(record: &'a Record) -> Self {
        let summary = &record.summary;
        Self { record, summary, totals: summary.totals(), findings: findings(record) }
    }

    pub fn exit_code(&self) -> u8 {
        match &self.summary.baseline {
            _ if self.summary.results.is_empty() && self.summary.shard.is_some() => 0,
            _ if self.totals.compared_nothing() => 2,
            Some(since) if since.regressions_only => u8::from(since.regressions > 0),
            _ => u8::from(self.totals.failed > 0),
        }
    }

    /// Why the run passes or fails.
    pub fn status(&self) -> String {
        let failures = match self.totals.failed {
            0 => "no failures".into(),
            count => format!(
                "{} in {}",
                counted(count, "failure"),
                counted(self.findings.len(), "finding")
            ),
        };
        let status = match &self.summary.baseline {
            _ if self.totals.compared_nothing() => "nothing was compared".into(),
            Some(since) if since.regressions == 0 => format!("{failures}, and no regressions"),
            Some(since) => format!("{failures}, and {}", counted(since.regressions, "regression")),
            None => failures,
        };
        match &self.summary.shard {
            Some(shard) => format!("{status} in shard {} of {}", shard.index, shard.count),
            None => status,
        }
    }

    /// Such as "2 newly failing, 1 fixed", if there is a baseline.
    pub fn changes(&self) -> Option<String> {
        let removed = self.summary.baseline.as_ref()?.removed.len();
        let count =
            |change| self.summary.results.iter().filter(|one| one.change == Some(change)).count();
        let counts = Change::ALL.map(|(name, change)| (name, count(change)));
        let counts =
            counts.into_iter().chain([("removed", removed)]).filter(|(_, count)| *count > 0);
        let parts: Vec<_> = counts.map(|(name, count)| format!("{count} {name}")).collect();
        Some(if parts.is_empty() { "no change".into() } else { parts.join(", ") })
    }

    /// Each runner with its totals.
    pub fn runners(&self) -> impl Iterator<Item = (&RunnerInfo, Totals)> {
        self.summary.runners.iter().map(|runner| {
            (runner, Totals::of(self.summary.outcomes().filter(|one| one.runner == runner.name)))
        })
    }

    /// The versions, seeds and choice of cases, as names with values.
    pub fn provenance(&self) -> Vec<(&'static str, String)> {
        let Summary { twinsor, torch, frozen_by, seeds, selection, runners, .. } = self.summary;
        let is_frozen = torch.is_none() && !runners.is_empty();
        let listed = seeds.iter().take(SEEDS).map(u64::to_string);
        let listed: Vec<_> = listed.chain(seeds.get(SEEDS).map(|_| "...".into())).collect();
        let all = [
            ("Twinsor", twinsor.clone()),
            ("PyTorch", torch.clone().unwrap_or(frozen_by.join(", "))),
            ("goldens", if is_frozen { "frozen" } else { "" }.into()),
            (if seeds.len() == 1 { "seed" } else { "seeds" }, listed.join(", ")),
            ("selection", selection.clone()),
        ];
        all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Such as "24 of 96 cases", where the rest are like them and pass.
    pub(super) fn extent(&self, finding: &Finding) -> String {
        let (failing, example) = (finding.members.len(), &self.summary.results[finding.example]);
        let noun = if example.runner.is_empty() { "file" } else { "case" };
        match finding.passing {
            _ if example.verdict == Verdict::OracleError => counted(failing, "result"),
            0 => counted(failing, noun),
            passing => format!("{failing} of {}", counted(failing + passing, noun)),
        }
    }
}

impl Finding {
    /// `quote` is applied to each part that comes from a case or a runner.
    pub fn title(&self, quote: impl Fn(&str) -> String) -> String {
        let list = |items: &[String], with: &str| {
            items.iter().map(|item| quote(item)).collect::<Vec<_>>().join(with)
        };
        let mut title = match self.subjects.len() {
            count if count > NAMED + 1 => {
                format!("{} and {} more", list(&self.subjects[..NAMED], ", "), count - NAMED)
            }
            _ => list(&self.subjects, ", "),
        };
        if !self.runner.is_empty() {
            title += &format!(" on {}", quote(&self.runner));
        }
        title += &format!(": {}", self.label);
        if !self.conditions.is_empty() {
            title += &format!(", only {}", list(&self.conditions, " and "));
        }
        title
    }
}
