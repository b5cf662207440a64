//! Patterns in a difference. Each is named only if it passes a test on the elements.

mod dtypes;
mod fit;
mod place;
mod rounding;
mod special;
#[cfg(test)]
mod tests;

use twinsor_core::element::{Number, difference};
use twinsor_core::program::Program;
use twinsor_core::tolerance::{Rule, Tolerance};
use twinsor_protocol::Tensor;

use crate::element::{Reference, Test};

/// Fewer elements than this fit a pattern by chance.
const EVIDENCE: usize = 3;

/// An error of this many times an element's slack is no rounding.
const GROSS: f64 = 8.0;

/// The slack of an integer that must be exact. It makes the least error a gross one.
const WHOLE: f64 = 1.0 / 32.0;

pub const FLUSHED: &str = "subnormals are flushed to zero";
pub const ROUNDING: &str = "the errors are the size of";
pub const POISON: &str = "poison is read: the result changes with the storage outside an input's view, so check strides and offsets";

struct Pair<'a> {
    golden: &'a Tensor,
    current: &'a Tensor,
    /// What the errors are measured from: the truth, or else the golden.
    right: &'a Tensor,
    budget: &'a dyn Fn(usize) -> f64,
    /// Row-major positions, in order. Never empty.
    bad: &'a [usize],
}

/// `is_poisoned` says that a trial has shown `current` to depend on the storage outside a view.
pub fn for_elements(
    reference: Reference,
    tolerance: &Tolerance,
    current: &Tensor,
    bad: &[usize],
    is_poisoned: bool,
) -> Vec<String> {
    let (golden, test) = (reference.golden, Test::new(reference, tolerance));
    let truth = reference.truth.filter(|_| matches!(tolerance.rule, Rule::Budget(_)));
    let budget = &|at| test.budget(at);
    let pair = Pair { golden, current, right: truth.unwrap_or(golden), budget, bad };
    let what = match golden.dtype.is_complex() {
        _ if is_poisoned => Some(POISON.into()),
        true => pair.complex().or_else(|| pair.in_parts()),
        false => pair.fp8().or_else(|| pair.signed()).or_else(|| pair.cause()),
    };
    what.into_iter().chain(pair.place()).collect()
}

/// Takes back the hints that `program` gives reason to doubt.
pub fn weigh_against(program: &Program, hints: &mut Vec<String>) {
    place::discount_special_ends(hints, program);
    // After a few steps, a wrong formula errs as evenly as rounding. Only a trial of the arithmetic
    // tells them apart, and a program can have one.
    hints.retain(|hint| !hint.starts_with(ROUNDING) || hint.contains(rounding::FITS));
}

pub fn for_shapes(golden: &Tensor, current: &Tensor) -> Option<String> {
    let long =
        |tensor: &Tensor| tensor.shape.iter().copied().filter(|len| *len != 1).collect::<Vec<_>>();
    let mut swapped = golden.shape.clone();
    let rank = swapped.len();
    swapped[rank.saturating_sub(2)..].reverse();
    let hint = match () {
        _ if golden.shape == current.shape => return None,
        _ if swapped == current.shape => "the shape is transposed",
        _ if long(golden) != long(current) => return None,
        _ if rank == current.shape.len() => "only the places of the axes of length 1 differ",
        _ => "only axes of length 1 differ, as with a wrong keepdim",
    };
    Some(hint.into())
}

impl Pair<'_> {
    /// The golden and the current value.
    fn at(&self, position: usize) -> (f64, f64) {
        (Number::at(self.golden, position).to_f64(), Number::at(self.current, position).to_f64())
    }

    /// Those of each bad element.
    fn values(&self) -> impl Iterator<Item = (f64, f64)> {
        self.bad.iter().map(|&at| self.at(at))
    }

    /// The positions of the elements that pass.
    fn passing(&self) -> impl Iterator<Item = usize> {
        let mut bad = self.bad.iter().peekable();
        (0..twinsor_core::element::count(self.golden))
            .filter(move |at| bad.next_if_eq(&at).is_none())
    }

    fn cause(&self) -> Option<String> {
        (self.flushed().or_else(|| self.zeros()).or_else(|| self.not_finite()))
            .or_else(|| self.transposed().or_else(|| self.factor_or_offset()))
            .or_else(|| self.reordered().or_else(|| self.rounding()))
    }

    /// The right value. Where the truth overflows the dtype, that is the golden.
    fn right(&self, position: usize) -> Number {
        let golden = Number::at(self.golden, position);
        if golden.abs().is_finite() { Number::at(self.right, position) } else { golden }
    }

    /// The error of storing a number of that size.
    fn rounding_at(&self, size: f64) -> f64 {
        self.golden.dtype.format().map_or(WHOLE, |format| format.ulp(size))
    }

    /// How far a sound kernel's element may be off.
    fn slack(&self, position: usize) -> f64 {
        (self.budget)(position) + self.rounding_at(self.right(position).abs())
    }

    /// The error of `value` as the element at `position`, in slacks.
    fn distance(&self, position: usize, value: Number) -> f64 {
        match self.slack(position) {
            f64::INFINITY => 0.0,
            _ if difference(Number::at(self.golden, position), value) == 0.0 => 0.0,
            slack => difference(self.right(position), value) / slack,
        }
    }

    /// That of the element that the result has there.
    fn error(&self, position: usize) -> f64 {
        self.distance(position, Number::at(self.current, position))
    }

    /// Whether most of the bad elements are off by more than rounding.
    fn is_gross(&self) -> bool {
        2 * self.bad.iter().filter(|&&at| self.error(at) >= GROSS).count() > self.bad.len()
    }
}

/// The value that this share of `values` is below.
fn quantile(values: &mut [f64], share: f64) -> f64 {
    *values.select_nth_unstable_by((values.len() as f64 * share) as usize, f64::total_cmp).1
}
