//! The times of a program's runs: whether to believe them, and what they come to.

use std::time::Duration;

use serde::Serialize;

use crate::text::rough;

/// How much faster than ours a runner's clock may tick, on another machine or a device.
const CLOCK_DRIFT: f64 = 1.1;

/// In seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Times {
    pub runs: usize,
    pub min: f64,
    pub median: f64,
    pub mean: f64,
    pub max: f64,
}

impl Times {
    /// `None` if there was no run.
    pub fn of(mut seconds: Vec<f64>) -> Option<Self> {
        seconds.sort_by(f64::total_cmp);
        let (runs, min, max) = (seconds.len(), *seconds.first()?, *seconds.last()?);
        let median = seconds[(runs - 1) / 2].midpoint(seconds[runs / 2]);
        // Rounding can take the mean of equal times past them.
        let mean = (seconds.iter().sum::<f64>() / runs as f64).max(min).min(max);
        Some(Self { runs, min, median, mean, max })
    }

    /// How many times faster this is than `peer`, unless either was too fast for its clock.
    pub fn ratio(&self, peer: &Self) -> Option<f64> {
        Some(peer.median / self.median).filter(|ratio| ratio.is_normal())
    }
}

/// Refuses `seconds` that cannot be true of a reply that came after `waited`.
pub fn check(seconds: &[f64], waited: Duration) -> Result<(), String> {
    let (total, waited) = (seconds.iter().sum::<f64>(), waited.as_secs_f64());
    match seconds.iter().find(|seconds| **seconds < 0.0) {
        Some(negative) => Err(format!("the reply's `seconds` has a negative time, {negative:e}")),
        None if total > waited * CLOCK_DRIFT => Err(format!(
            "the reply's `seconds` add up to {}, but it came after {} s; are they in another unit?",
            rough(total),
            rough(waited)
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_of_an_odd_or_even_count() {
        let odd = Times::of(vec![9.0, 1.0, 2.0]).unwrap();
        assert_eq!(odd, Times { runs: 3, min: 1.0, median: 2.0, mean: 4.0, max: 9.0 });
        assert_eq!(Times::of(vec![4.0, 9.0, 1.0, 2.0]).unwrap().median, 3.0);
        assert_eq!(Times::of(Vec::new()), None);
    }

    #[test]
    fn a_ratio_above_one_is_faster_and_no_time_has_no_ratio() {
        let [none, fast, slow] = [0.0, 1.0, 4.0].map(|seconds| Times::of(vec![seconds]).unwrap());
        assert_eq!(fast.ratio(&slow), Some(4.0));
        assert_eq!([none.ratio(&slow), slow.ratio(&none), none.ratio(&none)], [None; 3]);
    }
}
