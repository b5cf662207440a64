//! Zeros, NaN and infinities where other values belong.

use twinsor_core::case::poison;
use twinsor_core::element::bytes_at;
use twinsor_protocol::DType;

use super::place::UNWRITTEN;
use super::{EVIDENCE, FLUSHED, Pair};

impl Pair<'_> {
    /// A subnormal that survives shows an underflow or a cancellation instead, and any rounding toward
    /// zero loses the least one.
    pub(super) fn flushed(&self) -> Option<String> {
        let format = self.golden.dtype.format()?;
        let least = format.min_normal();
        let is_subnormal = |value: f64| value != 0.0 && value.abs() < least;
        (self.values().all(|(g, c)| c == 0.0 && is_subnormal(g))
            && self.values().any(|(g, _)| g.abs() > format.ulp(0.0))
            && !self.current.values().any(is_subnormal))
        .then(|| FLUSHED.into())
    }

    pub(super) fn zeros(&self) -> Option<String> {
        match () {
            _ if !self.values().all(|(_, c)| c == 0.0) => None,
            _ if self.values().all(|(g, _)| g == 0.0) => {
                Some("only the signs of zeros differ".into())
            }
            _ if self.values().all(|(g, _)| g.is_nan()) => None,
            _ if self.current.values().all(|c| c == 0.0) => Some("the result is all zeros".into()),
            _ => {
                let cause = if self.is_unwritten() { UNWRITTEN } else { "" };
                Some(format!("the wrong elements are zero{cause}"))
            }
        }
    }

    /// Whether the zeros go by their place. Those of an underflow go by their size.
    fn is_unwritten(&self) -> bool {
        let largest = self.values().fold(0.0, |most, (g, _)| g.abs().max(most));
        let survives = |(g, c): (f64, f64)| c != 0.0 && g.abs() < largest;
        self.bad.len() >= EVIDENCE
            && self.tail().is_some()
            && self.passing().map(|at| self.at(at)).any(survives)
    }

    pub(super) fn not_finite(&self) -> Option<String> {
        let dtype = self.current.dtype;
        // One byte matches by chance, and PyTorch's cast to bf16 sets every bit of any NaN.
        let is_poison = |&at: &usize| {
            dtype.size() > 1
                && dtype != DType::BF16
                && bytes_at(self.current, at).iter().all(|byte| *byte == poison(dtype))
        };
        let hint = match () {
            // Vector code makes such a NaN too, from the mask of a comparison.
            _ if self.bad.iter().all(is_poison) && dtype.is_float() => {
                "these NaNs have every bit set, as poisoned memory has: look for elements that are never written, or else for an invalid step"
            }
            _ if self.bad.iter().all(is_poison) => {
                "the wrong elements hold the poison pattern: they were never written, or read out of bounds"
            }
            _ if self.values().all(|(g, c)| g.is_finite() && !c.is_finite()) => {
                "the golden is finite here: look for an overflow, or a step such as inf - inf, 0 * inf or 0 / 0"
            }
            _ if self.values().all(|(g, c)| g.is_nan() && !c.is_nan()) => {
                "NaN is lost: look for a min, max, comparison or special case that drops it"
            }
            _ => return None,
        };
        Some(hint.into())
    }
}
