//! How large a failure's error is, so that a gross one is not shrunk to one that looks like rounding.

use crate::search::Trial;

/// The share of its error that a shrunk case must keep, unless the error is still gross.
const KEPT: f64 = 0.25;

/// An error is gross if it is all three. One lost term of a thousand still is, in f32, so that a
/// sum shrinks to the length at which its fault starts.
const GROSS: Magnitude = Magnitude { relative: 1e-3, ulps: 64.0, budgets: 16.0 };

/// An error of this many budgets is not traded for one that barely fails, which may be noise.
const CLEAR: f64 = 2.0;

/// That of the worst element of the tensor that a failure is known by. Each is infinite where it has no meaning, as
/// for a NaN, an integer or a crash.
#[derive(Clone, Copy)]
pub struct Magnitude {
    relative: f64,
    ulps: f64,
    budgets: f64,
}

impl Magnitude {
    fn of(trial: &Trial) -> Self {
        let worst = trial.bad_elements().map(|bad| &bad.worst);
        let ulps = worst.and_then(|worst| worst.ulps);
        let epsilon = || {
            let output = &trial.outcome.telling()?.output;
            Some(trial.golden.tensors.get(output)?.dtype.format()?.epsilon())
        };
        let [relative, ulps, budgets] =
            [ulps.zip(epsilon()).map(|(a, b)| a * b), ulps, worst.and_then(|worst| worst.budgets)]
                .map(|size| size.unwrap_or(f64::INFINITY));
        Self { relative, ulps, budgets }
    }

    /// The least that what is shrunk from `trial` may have.
    pub fn floor(trial: &Trial) -> Self {
        let Self { relative, ulps, budgets } = Self::of(trial);
        let least =
            |size: f64, gross: f64| if size.is_finite() { gross.min(KEPT * size) } else { 0.0 };
        Self {
            relative: least(relative, GROSS.relative),
            ulps: least(ulps, GROSS.ulps),
            budgets: least(budgets, GROSS.budgets).max(CLEAR.min(0.8 * budgets)),
        }
    }

    pub fn is_reached_by(self, trial: &Trial) -> bool {
        let Self { relative, ulps, budgets } = Self::of(trial);
        relative >= self.relative && ulps >= self.ulps && budgets >= self.budgets
    }
}
