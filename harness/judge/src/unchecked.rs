//! The elements that are not really checked, since zero or garbage would pass for them.

use std::collections::BTreeMap;

use twinsor_core::element::{Number, count};
use twinsor_core::outcome::{Outcome, Unchecked};
use twinsor_core::tolerance::{Rule, Tolerance};
use twinsor_protocol::Format;
use twinsor_protocol::{DType, Tensor};

use super::element::{Reasons, Reference, Test, value};
use super::statistics::Statistics;

const WITHIN_BUDGET: &str = "the error budget is as large as the value";
const WITHIN_TOLERANCE: &str = "within the tolerance of zero";
const NOT_RECORDED: &str = "no bound, for a reason that this golden does not record";

/// A truth this far inside its budget is only the rounding of the replay in f64.
const NOISE: f64 = 1e-6;

/// An element near zero is checked well enough if it may move by this share of a typical one.
const NEGLIGIBLE: f64 = 1.0 / 64.0;

/// That `count` of the elements of `output` would have passed as zeros, by a fixed tolerance.
pub fn near_zero(output: &str, count: usize, of: usize) -> Option<Unchecked> {
    let reasons = [(WITHIN_TOLERANCE.into(), count)].into();
    (count > 0).then(|| Unchecked { output: output.into(), of, reasons, is_most: false })
}

/// Tells which elements of one output zero or garbage would pass for.
struct Survey<'a> {
    test: Test<'a>,
    /// What they are measured from.
    right: &'a Tensor,
    reasons: Option<Reasons<'a>>,
    /// Whoever sets a fixed tolerance has decided what is good enough, for every element.
    is_fixed: bool,
}

impl<'a> Survey<'a> {
    fn new(reference: Reference<'a>, tolerance: &'a Tolerance) -> Self {
        let is_fixed = matches!(tolerance.rule, Rule::Fixed { .. });
        Self {
            test: Test::new(reference, tolerance),
            right: reference.truth.filter(|_| !is_fixed).unwrap_or(reference.golden),
            reasons: reference.reasons.filter(|_| !is_fixed),
            is_fixed,
        }
    }

    fn size(&self, at: usize) -> f64 {
        Number::at(self.right, at).abs()
    }

    fn recorded(&self, at: usize) -> Option<&'a str> {
        self.reasons?.at(at)
    }

    /// Whether zero may pass for it, or the oracle doubts it.
    fn is_suspect(&self, at: usize) -> bool {
        let (size, budget) = (self.size(at), self.test.budget(at));
        (budget > 0.0 && size <= budget && size.is_finite())
            || (budget == f64::INFINITY && !self.is_fixed)
            || self.recorded(at).is_some()
    }

    /// What underflows is as good as zero, and so is what PyTorch itself rounds to zero.
    fn is_zero(&self, at: usize) -> bool {
        let (golden, size, budget) =
            (self.test.reference.golden, self.size(at), self.test.budget(at));
        let least = golden.dtype.format().map_or(0.5, Format::min_normal);
        // The truth of an f64 is no better than the answer, but no budget of 1 is mere noise.
        let noise = if golden.dtype.real() == DType::F64 && budget < 1.0 { 1.0 } else { NOISE };
        size.min(Number::at(golden, at).abs()) < least
            || (!self.is_fixed && budget.is_finite() && size <= noise * budget)
    }

    /// How many are not zero, and the median of those that are finite.
    fn typical(&self) -> (usize, f64) {
        let not_zero = (0..count(self.right)).filter(|at| !self.is_zero(*at));
        let mut sizes: Vec<_> = not_zero.map(|at| self.size(at)).collect();
        let not_zero = sizes.len();
        sizes.retain(|size| size.is_finite());
        match sizes.len() {
            0 => (not_zero, 1.0),
            length => (not_zero, *sizes.select_nth_unstable_by(length / 2, f64::total_cmp).1),
        }
    }

    /// Why a suspect is unchecked, unless its budget is small beside a `typical` element.
    fn reason(&self, at: usize, typical: f64) -> Option<&'a str> {
        let budget = self.test.budget(at);
        let harmless = typical * if self.is_zero(at) { 1.0 } else { NEGLIGIBLE };
        self.recorded(at).or(match budget {
            _ if budget < harmless => None,
            _ if self.is_fixed => Some(WITHIN_TOLERANCE),
            f64::INFINITY => Some(NOT_RECORDED),
            _ => Some(WITHIN_BUDGET),
        })
    }
}

/// Notes in `outcome` the unchecked elements of the output `name`, if it has any.
pub fn count_unchecked(
    outcome: &mut Outcome,
    name: &str,
    reference: Reference,
    tolerance: &Tolerance,
) {
    let survey = Survey::new(reference, tolerance);
    if !survey.is_fixed && reference.budget.is_none() && reference.reasons.is_none() {
        return;
    }
    let of = count(reference.golden);
    let suspects: Vec<_> = (0..of).filter(|at| survey.is_suspect(*at)).collect();
    if suspects.is_empty() {
        return;
    }
    let (not_zero, typical) = survey.typical();
    let (mut reasons, mut lost) = (BTreeMap::<&str, usize>::new(), 0);
    for at in suspects {
        let Some(reason) = survey.reason(at, typical) else { continue };
        *reasons.entry(reason).or_default() += 1;
        lost += usize::from(!survey.is_zero(at));
    }
    if survey.is_fixed && lost > 0 && lost == not_zero {
        outcome.warnings.push(format!("`{name}` is judged so loosely that all zeros would pass"));
    }
    let unchecked: usize = reasons.values().sum();
    // Zeros that are checked do not make up for the values between them.
    let is_mostly_lost = !reference.has_indices && 2 * lost > not_zero;
    let mut is_most = !survey.is_fixed && (2 * unchecked > of || is_mostly_lost);
    if is_most && reasons.keys().eq([&WITHIN_BUDGET]) {
        // Zeros in all those places would fail together, by far.
        let zeroed = |at| if survey.is_suspect(at) { 0.0 } else { value(survey.right, at) };
        is_most = Statistics::new(reference, tolerance).is_none_or(|own| own.share(zeroed) < 2.0);
    }
    let reasons = reasons.into_iter().map(|(reason, count)| (reason.into(), count)).collect();
    let found = Unchecked { output: name.into(), of, reasons, is_most };
    outcome.unchecked.extend((unchecked > 0).then_some(found));
}
