//! Counts of outcomes, and the line that ends a run.

use std::fmt;

use twinsor_core::outcome::{Outcome, Unchecked, Verdict};
use twinsor_core::text::counted;

use crate::phrases::further_counts;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    counts: [usize; Verdict::ALL.len()],
    /// Outcomes that an expectations file lists, or that only warn.
    listed: usize,
    /// Failures that count as identical or declined, but that the expectations file contradicts.
    unexpected: usize,
    pub failed: usize,
    pub unavailable: usize,
    /// Elements that would have passed as zero, or as anything.
    pub unchecked: usize,
    /// Results that would fail, or be partial, but for a declared convention.
    pub by_convention: usize,
}

impl Totals {
    pub fn of<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        let mut totals = Self::default();
        for outcome in outcomes {
            totals.counts[outcome.verdict as usize] += 1;
            totals.listed += usize::from(outcome.listed.is_some());
            totals.failed += usize::from(outcome.failed);
            totals.by_convention += usize::from(!outcome.failed && !outcome.conventions.is_empty());
            totals.unchecked += outcome.unchecked.iter().map(Unchecked::count).sum::<usize>();
            totals.unexpected += usize::from(
                outcome.failed && (outcome.verdict.is_identical() || outcome.verdict.is_declined()),
            );
        }
        totals
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.counts[verdict as usize]
    }

    pub fn identical(&self) -> usize {
        self.count(Verdict::Exact) + self.count(Verdict::Close)
    }

    /// How many should be identical.
    pub fn due(&self) -> usize {
        self.counts.iter().sum::<usize>() - self.listed
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (exact, close) = (self.count(Verdict::Exact), self.count(Verdict::Close));
        let (identical, due) = (self.identical(), self.due());
        write!(f, "{identical}/{due} identical ({exact} bit for bit, {close} within tolerance)")?;
        let others = Verdict::ALL.into_iter().filter(|(_, verdict)| !verdict.is_identical());
        let others = others.map(|(name, verdict)| (self.count(verdict), name));
        let apart = [
            (self.by_convention, "by convention"),
            (self.unavailable, "unavailable"),
            (self.unexpected, "not as expected"),
        ];
        f.write_str(&further_counts(others.chain(apart)))?;
        match self.unchecked {
            0 => Ok(()),
            count => write!(f, ", {} unchecked", counted(count, "element")),
        }
    }
}
