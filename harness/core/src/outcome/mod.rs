//! The result of one case on one runner: what the terminal and every report are made from.

mod bounds;
mod cause;
mod difference;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::bounds::{Bounds, Limit};
pub use self::cause::{Declaration, FLUSH, POISON, Severity, causes, describe_cause};
pub use self::difference::{
    Comparison, Difference, Elements, Errors, Moment, NAMED, Property, Statistic, StatisticKind,
    StepName, Worst,
};
use crate::answer::{Cause, Fault};
use crate::convention::Convention;
use crate::text::counted;
use crate::tolerance::Tolerance;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "&str", rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Exact,
    Close,
    Different,
    Error,
    Crash,
    Timeout,
    Flaky,
    OracleError,
    Inconclusive,
    Unsupported,
    Partial,
    Known,
}

impl Verdict {
    pub const ALL: [(&str, Self); 12] = [
        ("exact", Self::Exact),
        ("close", Self::Close),
        ("different", Self::Different),
        ("error", Self::Error),
        ("crash", Self::Crash),
        ("timeout", Self::Timeout),
        ("flaky", Self::Flaky),
        ("oracle_error", Self::OracleError),
        ("inconclusive", Self::Inconclusive),
        ("unsupported", Self::Unsupported),
        ("partial", Self::Partial),
        ("known", Self::Known),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    pub fn is_identical(self) -> bool {
        matches!(self, Self::Exact | Self::Close)
    }

    pub fn is_declined(self) -> bool {
        matches!(self, Self::Unsupported | Self::Partial)
    }

    /// Whether it says nothing about the runner, so that the case or its oracle is to blame.
    pub fn blames_the_case(self) -> bool {
        matches!(self, Self::OracleError | Self::Inconclusive)
    }

    /// The others fail only where they contradict an expectations file, or the case.
    pub fn always_fails(self) -> bool {
        !self.is_identical()
            && !self.is_declined()
            && !matches!(self, Self::Known | Self::Inconclusive)
    }
}

impl From<Verdict> for &str {
    fn from(verdict: Verdict) -> Self {
        verdict.name()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub case: String,
    pub runner: String,
    #[serde(default)]
    pub ops: Vec<String>,
    pub verdict: Verdict,
    /// Whether it fails the run.
    #[serde(default)]
    pub failed: bool,
    /// Of a failure. Where no trial has set it, [`Self::severity`] goes by the verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// The name of the least that explains a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The settings under which it would pass.
    #[serde(default, rename = "settings", skip_serializing_if = "Vec::is_empty")]
    pub declarations: Vec<Declaration>,
    /// What no setting explains, where that is not the first of the differences.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unexplained: Option<Box<Difference>>,
    /// The declared conventions that it relies on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conventions: Vec<String>,
    /// The reason that the expectations file gives, or the case for being inconclusive. A listed
    /// result leaves the count of N/N.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listed: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The largest share of its budget that an element of a `close` result uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<f64>,
    /// In execution order, so the first is where the runner diverges.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
    /// What a result with differences leaves out, and why. Any other says so in its message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<Unchecked>,
    /// Each tolerance but the default that an output was judged by, with where it was set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
    /// A line diff, for files of text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub diff: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
    /// The case's `file:line`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// The arguments of `twinsor` that run it again.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub rerun: String,
}

/// The elements of one output that would have passed as zero, or as anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unchecked {
    pub output: String,
    /// How many elements the output has.
    pub of: usize,
    /// How many are unchecked for each reason.
    pub reasons: BTreeMap<String, usize>,
    /// Whether they are so many that the result is inconclusive.
    #[serde(default, rename = "most", skip_serializing_if = "std::ops::Not::not")]
    pub is_most: bool,
}

impl Unchecked {
    fn describe(&self) -> String {
        let mut reasons: Vec<_> = self.reasons.iter().collect();
        reasons.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let reasons: Vec<_> =
            reasons.iter().map(|(why, count)| format!("{why} ({count})")).collect();
        let (name, all) = (&self.output, counted(self.of, "element"));
        let (count, reasons) = (self.count(), reasons.join("; "));
        format!("in `{name}`, zeros or garbage would pass for {count} of {all}: {reasons}")
    }

    pub fn count(&self) -> usize {
        self.reasons.values().sum()
    }
}

impl Outcome {
    pub fn new(verdict: Verdict, message: impl Into<String>) -> Self {
        let failed = !verdict.is_identical() && !verdict.is_declined();
        Self { verdict, failed, message: message.into(), ..Self::default() }
    }

    pub fn of_fault(fault: &Fault) -> Self {
        let verdict = match fault.cause {
            Cause::Unsupported => return Self::new(Verdict::Unsupported, &fault.message),
            Cause::Rejected => {
                return Self::new(
                    Verdict::Different,
                    format!(
                        "PyTorch accepts this program, but the runner rejects it: {}",
                        fault.message
                    ),
                );
            }
            Cause::Error => Verdict::Error,
            Cause::Crash => Verdict::Crash,
            Cause::Timeout => Verdict::Timeout,
        };
        Self { stderr: fault.log.clone(), ..Self::new(verdict, &fault.message) }
    }

    /// How serious it is, given that it fails.
    pub fn severity(&self) -> Severity {
        self.severity.unwrap_or(match self.verdict {
            Verdict::Different => Severity::Wrong,
            Verdict::Inconclusive => Severity::Imprecise,
            _ => Severity::Broken,
        })
    }

    pub fn rely_on(&mut self, convention: Convention) {
        if self.conventions.iter().all(|own| own != convention.name()) {
            self.conventions.push(convention.name().into());
        }
    }

    /// The difference that a failure is known by.
    pub fn telling(&self) -> Option<&Difference> {
        self.unexplained.as_deref().or(self.differences.first())
    }

    /// The largest error of any element, which is infinite where there are no elements to compare.
    pub fn max_error(&self) -> f64 {
        let errors = self
            .differences
            .iter()
            .map(|one| one.elements.as_ref().map_or(f64::INFINITY, |elements| elements.max_error));
        errors.reduce(f64::max).unwrap_or(f64::INFINITY)
    }

    /// Notes that an output was judged by `tolerance`, unless that is the default.
    pub fn judged_by(&mut self, tolerance: &Tolerance) {
        let described = (!tolerance.sources.is_empty()).then(|| tolerance.describe(true));
        self.overrides.extend(described.filter(|new| !self.overrides.contains(new)));
    }

    /// Takes in the comparison of one more tensor.
    pub fn add(&mut self, comparison: Comparison) {
        match comparison {
            Comparison::Exact => {}
            Comparison::Close(share) => {
                self.verdict = self.verdict.max(Verdict::Close);
                self.used = Some(self.used.unwrap_or(0.0).max(share));
            }
            Comparison::Different(difference) => self.differ(*difference),
        }
    }

    /// If nothing differs but most of some output is unchecked, makes this `inconclusive`.
    /// `declared` is the reason that the case gives for expecting that.
    pub fn conclude(&mut self, declared: Option<&str>) {
        let mut loose = self.unchecked.iter().filter(|one| one.is_most);
        let is_excused = declared.is_some() && !self.verdict.is_identical();
        let Some(first) = loose.next().filter(|_| !self.failed && !is_excused) else { return };
        let mut lines = vec![first.describe()];
        let others = loose.count();
        lines.extend(
            (others > 0).then(|| format!("the same in {}", counted(others, "other output"))),
        );
        lines.extend(declared.is_none().then(|| {
            "hint: this says nothing about the runner; choose other inputs, set `rtol`, `atol` or \
             `ulps`, or add `inconclusive = \"why\"` to the case"
                .into()
        }));
        (self.verdict, self.used, self.message) = (Verdict::Inconclusive, None, lines.join("\n"));
        (self.failed, self.listed) = (declared.is_none(), declared.map(String::from));
    }

    pub fn differ(&mut self, difference: Difference) {
        (self.verdict, self.failed) = (Verdict::Different, true);
        self.differences.push(difference);
    }
}
