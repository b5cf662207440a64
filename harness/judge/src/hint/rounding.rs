//! Errors that look like those of a narrower format.

use twinsor_core::element::{Number, count};
use twinsor_protocol::{DType, Format};

use super::{EVIDENCE, Pair, ROUNDING, quantile};

/// Fewer errors have no shape. Among more, those of neighbouring values are alike even in rounding.
const SAMPLES: std::ops::RangeInclusive<usize> = 16..=128;

/// The most by which the upper quartile of relative errors exceeds the lower. It is 3 in one
/// rounding, and 6 in sums that cancel.
const SPREAD: f64 = 10.0;

pub const FITS: &str = "and every value fits in";

impl Pair<'_> {
    pub(super) fn rounding(&self) -> Option<String> {
        let total = count(self.golden);
        if self.bad.len() < EVIDENCE.max(total / 4) {
            return None;
        }
        let pair = |at| (self.right(at).to_f64(), Number::at(self.current, at).to_f64());
        // Each as its value and its relative error.
        let mut errors: Vec<_> = (self.bad.iter().step_by(self.bad.len().div_ceil(*SAMPLES.end())))
            .map(|&at| pair(at))
            .map(|(right, found)| (right, found / right - 1.0))
            .collect();
        errors.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut sizes: Vec<_> = errors.iter().map(|own| own.1.abs()).collect();
        let [low, middle, high] = [0.25, 0.5, 0.75].map(|share| quantile(&mut sizes, share));
        let (kind, name, format) = match (self.golden.dtype, middle.log2()) {
            (DType::F64, -28.0..-21.0) => ("f32", "f32", Format::F32),
            (DType::F64 | DType::F32, -14.5..-10.5) => ("TF32 or f16", "f16", Format::F16),
            (DType::F64 | DType::F32, -10.5..-7.0) => ("bf16", "bf16", Format::BF16),
            _ => return None,
        };
        if self.is_stored_in(format) {
            return Some(format!("{ROUNDING} {kind} rounding, {FITS} {name}"));
        }
        // A wrong formula or constant errs to one side, smoothly, and in some ranges far more.
        let above = errors.iter().filter(|own| own.1 > 0.0).count() as f64 / errors.len() as f64;
        let mut steps: Vec<_> = errors.windows(2).map(|two| (two[1].1 - two[0].1).abs()).collect();
        (SAMPLES.contains(&errors.len())
            && (0.25..0.75).contains(&above)
            && high < SPREAD * low
            && quantile(&mut steps, 0.5) > middle / 2.0)
            .then(|| format!("{ROUNDING} {kind} rounding"))
    }

    /// What is left of a cancellation has few digits too, but lies on one grid at every size.
    fn is_stored_in(&self, format: Format) -> bool {
        let finite = || self.current.values().filter(|value| value.is_finite());
        let grid = format.ulp(finite().fold(0.0, |most, value| value.abs().max(most)));
        finite().all(|value| format.round(value) == value)
            && finite().any(|value| value % grid != 0.0)
    }
}
