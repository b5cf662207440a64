//! What a run means: its findings, caveats and conclusion, in the words that every report uses.

pub mod caveats;
mod conditions;
pub mod findings;
pub mod settings;

use twinsor_core::outcome::{Severity, Verdict};
use twinsor_core::text::{clipped, counted, one_line};

use self::caveats::Caveat;
use self::findings::{Finding, findings};
use crate::conclusion::{Conclusion, Contribution};
use crate::phrases::{abridged, further_counts, on_runner};
use crate::record::run::RunRecord;
use crate::record::summary::{Change, RunnerInfo, Summary};
use crate::record::totals::Totals;

/// How many seeds are listed.
const SEEDS: usize = 10;

/// How many characters of the choice of cases are shown.
const SELECTION: usize = 300;

pub struct Analysis<'a> {
    pub(crate) record: &'a RunRecord,
    pub(crate) summary: &'a Summary,
    pub(crate) totals: Totals,
    pub conclusion: Conclusion,
    pub(crate) findings: Vec<Finding>,
    pub(crate) caveats: Vec<Caveat>,
}

/// A result that is worse than the baseline's, or that only the baseline has.
pub(crate) struct Regression<'a> {
    pub case: &'a str,
    pub runner: &'a str,
    /// Such as "is unsupported, was exact".
    pub how: String,
    /// Whether it is in a finding.
    pub is_failure: bool,
}

impl Regression<'_> {
    pub fn line(&self) -> String {
        one_line(&format!("regression: {}{} {}", self.case, on_runner(self.runner), self.how))
    }
}

impl<'a> Analysis<'a> {
    pub fn new(record: &'a RunRecord) -> Self {
        let summary = &record.summary;
        let since = summary.baseline.as_ref();
        let results = summary.results.iter().map(|entry| Contribution {
            fails: entry.failed && (!summary.counts_only_regressions() || entry.is_regression()),
            raises: entry.raises,
            ..Contribution::from(&entry.outcome)
        });
        let mut conclusion = Conclusion::of(results, summary.shard.is_some());
        conclusion.fails |= since.is_some_and(|since| since.regressions > 0);
        let mut caveats = caveats::of_results(summary.outcomes());
        caveats.extend(caveats::of_patterns(summary));
        caveats.sort_by_key(|caveat| caveat.kind);
        let (totals, findings) = (summary.totals(), findings(record));
        Self { record, summary, totals, conclusion, findings, caveats }
    }

    pub(crate) fn regressions(&self) -> impl Iterator<Item = Regression<'a>> {
        let summary = self.summary;
        summary.baseline.iter().flat_map(|since| {
            let worse = summary.results.iter().filter(|entry| entry.is_regression());
            let worse = worse.map(|entry| Regression {
                case: &entry.case,
                runner: &entry.runner,
                how: format!(
                    "is {}, was {}",
                    entry.verdict.name(),
                    entry.was.map_or("absent", Verdict::name)
                ),
                is_failure: entry.failed,
            });
            worse.chain(since.removed.iter().filter(|one| one.regression).map(|one| Regression {
                case: &one.case,
                runner: &one.runner,
                how: format!("has no result, was {}", one.was.name()),
                is_failure: false,
            }))
        })
    }

    /// Why the run passes or fails. `quote` is applied to the names of runners.
    pub(crate) fn status(&self, quote: impl Fn(&str) -> String) -> String {
        let failures = match self.totals.failed {
            0 => "no failures".into(),
            count => format!(
                "{} in {}",
                counted(count, "failure"),
                counted(self.findings.len(), "finding")
            ),
        };
        let regressions = match self.summary.baseline.as_ref().map(|since| since.regressions) {
            Some(0) => ", and no regressions".into(),
            Some(count) => format!(", and {}", counted(count, "regression")),
            None => String::new(),
        };
        let lack = self.conclusion.lack("compared", quote).map(|lack| lack + "; ");
        let shard = self.summary.shard.as_ref();
        let shard = shard.map(|shard| format!(" in shard {} of {}", shard.index, shard.count));
        [lack.unwrap_or_default(), failures, regressions, shard.unwrap_or_default()].concat()
    }

    /// Such as "1 broken, 3 wrong", of the findings.
    pub(crate) fn severities(&self) -> String {
        let count = |severity| self.findings.iter().filter(|one| one.severity == severity).count();
        let counts =
            further_counts(Severity::ALL.map(|severity| (count(severity), severity.name())));
        counts.trim_start_matches(", ").into()
    }

    /// Such as "2 newly failing, 1 fixed", if there is a baseline.
    pub(crate) fn changes(&self) -> Option<String> {
        let removed = self.summary.baseline.as_ref()?.removed.len();
        let count =
            |change| self.summary.results.iter().filter(|one| one.change == Some(change)).count();
        let counts = Change::ALL.map(|(name, change)| (count(change), name));
        let changes = further_counts(counts.into_iter().chain([(removed, "removed")]));
        Some(changes.strip_prefix(", ").unwrap_or("no change").into())
    }

    /// Each runner with its totals.
    pub(crate) fn runners(&self) -> impl Iterator<Item = (&RunnerInfo, Totals)> {
        self.summary.runners.iter().map(|runner| {
            (runner, Totals::of(self.summary.outcomes().filter(|one| one.runner == runner.name)))
        })
    }

    /// The versions, seeds and choice of cases, as names with values.
    pub(crate) fn provenance(&self) -> Vec<(&'static str, String)> {
        let Summary { twinsor, torch, frozen_by, seeds, selection, runners, .. } = self.summary;
        let is_frozen = torch.is_none() && !runners.is_empty();
        let all = [
            ("Twinsor", twinsor.clone()),
            ("PyTorch", torch.clone().unwrap_or(frozen_by.join(", "))),
            ("goldens", if is_frozen { "frozen" } else { "" }.into()),
            (if seeds.len() == 1 { "seed" } else { "seeds" }, abridged(seeds, SEEDS)),
            ("selection", clipped(selection, SELECTION)),
        ];
        all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Such as "24 of 96 cases", where the rest are like them and pass.
    pub(crate) fn extent(&self, finding: &Finding) -> String {
        let (failing, example) = (finding.members.len(), &self.summary.results[finding.example]);
        let noun = if example.runner.is_empty() { "file" } else { "case" };
        match finding.passing {
            _ if example.verdict.blames_the_case() => counted(failing, "result"),
            0 => counted(failing, noun),
            passing => format!("{failing} of {}", counted(failing + passing, noun)),
        }
    }
}
