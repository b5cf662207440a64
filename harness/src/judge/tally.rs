//! Two tensors that are too large to hold, compared a block at a time under a fixed tolerance.

use twinsor_protocol::{DType, Tensor};

use super::element::{Distance, Test, difference};
use super::tensor::{Errors, Worst, at_worst, round_up};
use super::{Comparison, Difference, Elements, NAMED};
use crate::element::{Format, Number, count, unravel};
use crate::tolerance::{Rule, Tolerance};

/// The elements that are passed over together, or else looked at one by one.
const LANE: usize = 128;

/// What the sieve leaves for its own rounding, and how near to the largest share `used` comes.
const MARGIN: f64 = 1e-6;
const PRECISION: f64 = 1e-5;

pub struct Tally<'a> {
    tolerance: &'a Tolerance,
    is_exact: bool,
    bad: usize,
    first_bad: Vec<usize>,
    last_bad: usize,
    worst: Distance,
    /// Its place, and what a report says of it.
    shown: Option<(usize, Worst)>,
    errors: Errors,
    /// The `rtol`, and the `atol`, that would pass all so far.
    passing: [f64; 2],
    /// Whether zeros would pass so far, and whether the golden has had anything else.
    is_loose: bool,
    is_real: bool,
}

/// Whether every element is the golden's, or so near it that it changes nothing in a tally. It has
/// no branch, so that it is vectorised; a NaN fails every comparison.
macro_rules! sieve {
    ($float:ty, $bounds:expr, $golden:expr, $current:expr) => {{
        // A subnormal bound may have been rounded up by far more than the margin.
        let narrow =
            |bound: f64| Some(bound.min(<$float>::MAX.into()) as $float).filter(|x| x.is_normal());
        let [atol, rtol, most_relative, most] = $bounds.map(|bound| narrow(bound).unwrap_or(0.0));
        let pairs = $golden.as_chunks().0.iter().zip($current.as_chunks().0);
        pairs.fold(true, |all, (g, c)| {
            let (g, c) = (<$float>::from_le_bytes(*g), <$float>::from_le_bytes(*c));
            let (error, size) = ((g - c).abs(), g.abs());
            let is_near = (error > 0.0) & (error < atol + rtol * size);
            all & ((g.to_bits() == c.to_bits())
                | (is_near & (error < most_relative * size) & (error < most)))
        })
    }};
}

impl<'a> Tally<'a> {
    pub fn new(tolerance: &'a Tolerance) -> Self {
        Self {
            tolerance,
            is_exact: true,
            bad: 0,
            first_bad: Vec::new(),
            last_bad: 0,
            worst: Distance::default(),
            shown: None,
            errors: Errors::default(),
            passing: [0.0; 2],
            is_loose: true,
            is_real: false,
        }
    }

    /// Takes the next block of each, whose first element is at `start`.
    pub fn add(&mut self, start: usize, golden: &Tensor, current: &Tensor) {
        let test = Test::new(golden.into(), self.tolerance);
        self.try_zeros(&test);
        if golden.data == current.data {
            return;
        }
        self.is_exact = false;
        let (before, mut worst_at) = (self.worst, 0);
        let size = LANE * golden.dtype.size();
        let mut bounds = self.bounds();
        for (lane, (g, c)) in golden.data.chunks(size).zip(current.data.chunks(size)).enumerate() {
            let is_settled = match golden.dtype {
                DType::F32 => sieve!(f32, bounds, g, c),
                DType::F64 => sieve!(f64, bounds, g, c),
                _ => g == c,
            };
            if is_settled {
                continue;
            }
            for at in lane * LANE..count(golden).min((lane + 1) * LANE) {
                let (right, found) = (Number::at(golden, at), Number::at(current, at));
                let distance = test.distance(at, found);
                if !distance.passes() {
                    self.first_bad.extend((self.bad < NAMED).then_some(start + at));
                    (self.bad, self.last_bad) = (self.bad + 1, start + at);
                    self.errors.add(distance.error);
                }
                if distance > self.worst {
                    (self.worst, worst_at) = (distance, at);
                }
                let error = difference(right, found);
                let relative = if error.is_finite() { error / right.to_f64().abs() } else { error };
                for (passing, needed) in self.passing.iter_mut().zip([relative, error]) {
                    if needed >= *passing && needed > 0.0 && passing.is_finite() {
                        *passing = round_up(needed);
                    }
                }
            }
            bounds = self.bounds();
        }
        if self.worst > before {
            let shown = at_worst(golden.into(), current, self.tolerance, (worst_at, self.worst));
            self.shown = Some((start + worst_at, shown));
        }
    }

    fn try_zeros(&mut self, test: &Test) {
        let golden = test.reference.golden;
        let least = Format::of(golden.dtype).map_or(1.0, Format::min_normal);
        for at in 0..count(golden) {
            if !self.is_loose {
                return;
            }
            let right = Number::at(golden, at).to_f64();
            self.is_real |= right.abs() >= least;
            self.is_loose = right == 0.0 || test.distance(at, Number::Float(0.0)).passes();
        }
    }

    /// For the sieve: the `atol` and `rtol` of the largest share that passes so far, and `passing`.
    fn bounds(&self) -> [f64; 4] {
        let Rule::Fixed { rtol, atol, .. } = self.tolerance.rule else { return [0.0; 4] };
        let share = (self.worst.share * (1.0 + PRECISION)).min(1.0);
        [atol * share, rtol * share, self.passing[0], self.passing[1]].map(|x| x * (1.0 - MARGIN))
    }

    /// With the tally of the blocks that follow.
    pub fn join(mut self, later: Self) -> Self {
        self.is_exact &= later.is_exact;
        self.bad += later.bad;
        self.first_bad.extend(later.first_bad);
        self.first_bad.truncate(NAMED);
        self.last_bad = self.last_bad.max(later.last_bad);
        if later.worst > self.worst {
            (self.worst, self.shown) = (later.worst, later.shown);
        }
        self.errors.not_finite += later.errors.not_finite;
        self.errors.add(later.errors.max_finite);
        self.passing = [0, 1].map(|at| self.passing[at].max(later.passing[at]));
        self.is_loose &= later.is_loose;
        self.is_real |= later.is_real;
        self
    }

    /// Whether a tensor of zeros would pass for one that is not.
    pub fn is_loose(&self) -> bool {
        self.is_loose && self.is_real
    }

    /// `kind` describes the tensors, whose elements came in the row-major order of `shape`.
    pub fn finish(self, name: &str, kind: &str, shape: &[usize]) -> Comparison {
        let Some((at, worst)) = self.shown.filter(|_| self.bad > 0) else {
            return if self.is_exact {
                Comparison::Exact
            } else {
                Comparison::Close(self.worst.share)
            };
        };
        // No tolerance excuses the sign of a zero.
        let [passing_rtol, passing_atol] =
            if self.worst.error == 0.0 { [f64::INFINITY; 2] } else { self.passing };
        let elements = Elements {
            count: shape.iter().product(),
            bad: self.bad,
            first_bad: self.first_bad.iter().map(|&at| unravel(at, shape)).collect(),
            worst: Worst { index: unravel(at, shape), ..worst },
            max_error: self.errors.max(),
            errors: Some(self.errors),
            passing_rtol,
            passing_atol,
            tolerance: self.tolerance.describe(false),
        };
        let last = format!("the last wrong element is at {:?}", unravel(self.last_bad, shape));
        let hints = Vec::from_iter((self.bad > NAMED).then_some(last));
        Comparison::Different(Box::new(Difference {
            hints,
            ..Difference::of(name, kind, elements)
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::judge::{compare, describe, looseness};

    fn tensor(dtype: DType, values: &[f64]) -> Tensor {
        let mut data = Vec::new();
        values.iter().for_each(|value| Number::Float(*value).encode(dtype, &mut data));
        Tensor { dtype, shape: vec![values.len()], data }
    }

    /// A right value and another: nearly always near, so that most lanes meet the sieve alone.
    fn pair() -> impl Strategy<Value = (f64, f64)> {
        let odd = || prop::sample::select(vec![0.0, -0.0, 1e-44, 3e38, f64::INFINITY, f64::NAN]);
        prop_oneof![
            1500 => (-9.0..9.0, -1e-6..1e-6).prop_map(|(x, error): (f64, f64)| (x, x * (1.0 + error))),
            4 => (-9.0..9.0, -1e-4..1e-4).prop_map(|(x, error): (f64, f64)| (x, x + error)),
            1 => (odd(), odd()),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn blocks_give_what_the_whole_gives(
            pairs in prop::collection::vec(pair(), 1..1500),
            dtype in prop::sample::select(vec![DType::F32, DType::F64, DType::F16, DType::I32]),
            [rtol, atol] in [prop::sample::select(vec![0.0, 1e-6, 1e-4, 20.0]), prop::sample::select(vec![0.0, 1e-5, 1e-3])],
            signed_zeros: bool,
            block in 1..700usize,
        ) {
            let (golden, current): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
            let tolerance = Tolerance { signed_zeros, ..Tolerance::of(Rule::Fixed { rtol, atol, ulps: 0.0 }) };
            let mut halves = [Tally::new(&tolerance), Tally::new(&tolerance)];
            for (at, (g, c)) in golden.chunks(block).zip(current.chunks(block)).enumerate() {
                halves[usize::from(at > 2)].add(at * block, &tensor(dtype, g), &tensor(dtype, c));
            }
            let ([first, second], golden, current) = (halves, tensor(dtype, &golden), tensor(dtype, &current));
            let tally = first.join(second);
            prop_assert_eq!(tally.is_loose(), looseness("y", (&golden).into(), &tolerance).is_some());
            match (tally.finish("y", &describe(&golden), &golden.shape), compare("y", (&golden).into(), &current, &tolerance, false)) {
                (Comparison::Exact, Comparison::Exact) => {}
                (Comparison::Close(a), Comparison::Close(b)) => prop_assert!((a - b).abs() <= 2.0 * PRECISION * b),
                (Comparison::Different(a), Comparison::Different(b)) => {
                    prop_assert_eq!(json!([a.message, a.elements]), json!([b.message, b.elements]));
                }
                _ => prop_assert!(false, "the verdicts differ"),
            }
        }
    }
}
