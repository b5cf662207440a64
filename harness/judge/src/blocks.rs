//! Two tensors that are too large to hold, compared a block at a time under a fixed tolerance.

use std::cell::OnceCell;

use twinsor_core::element::{Number, count, difference, unravel};
use twinsor_core::outcome::{Comparison, Difference, Elements, Errors, NAMED, Unchecked, Worst};
use twinsor_core::tolerance::{Rule, Tolerance};
use twinsor_protocol::Format;
use twinsor_protocol::{DType, Tensor};

use super::element::{Distance, Reference, Test};
use super::noise::{Scaled, sizes as sizes_of};
use super::tensor::{at_worst, round_up};
use super::unchecked::near_zero;

/// The elements that are passed over together, or else looked at one by one.
const LANE: usize = 128;

/// What the sieve leaves for its own rounding, and how near to the largest share `used` comes.
const MARGIN: f64 = 1e-6;
const PRECISION: f64 = 1e-5;

pub struct BlockComparison<'a> {
    tolerance: &'a Tolerance,
    /// The default, which then stands in for `tolerance`.
    scaled: Option<&'a Scaled>,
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
    /// The elements that are not zero, and for which zero would pass.
    unchecked: usize,
}

/// Whether every element is the golden's, or so near it that it changes nothing in the result. It has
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

impl<'a> BlockComparison<'a> {
    pub fn new(tolerance: &'a Tolerance, scaled: Option<&'a Scaled>) -> Self {
        Self {
            tolerance: scaled.map_or(tolerance, |scaled| &scaled.tolerance),
            scaled,
            is_exact: true,
            bad: 0,
            first_bad: Vec::new(),
            last_bad: 0,
            worst: Distance::default(),
            shown: None,
            errors: Errors::default(),
            passing: [0.0; 2],
            unchecked: 0,
        }
    }

    /// Takes the next block of each, whose first element is at `start`.
    pub fn add(&mut self, start: usize, golden: &Tensor, current: &Tensor) {
        self.unchecked += self.zeros_that_pass(golden);
        if golden.data == current.data {
            return;
        }
        self.is_exact = false;
        let (before, mut worst_at) = (self.worst, 0);
        let size = LANE * golden.dtype.size();
        // Most blocks pass the sieve without the budgets, which cost far more.
        let (budget, mut bounds) = (OnceCell::new(), self.bounds(None));
        let reference =
            || Reference { budget: budget.get().map(|(each, _)| each), ..golden.into() };
        for (lane, (g, c)) in golden.data.chunks(size).zip(current.data.chunks(size)).enumerate() {
            let is_settled = match golden.dtype {
                DType::F32 => sieve!(f32, bounds, g, c),
                DType::F64 => sieve!(f64, bounds, g, c),
                _ => g == c,
            };
            if is_settled {
                continue;
            }
            let least = self.scaled.map(|own| budget.get_or_init(|| own.budget(golden, current)).1);
            let test = Test::new(reference(), self.tolerance);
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
                let relative = if error.is_finite() { error / right.abs() } else { error };
                for (passing, needed) in self.passing.iter_mut().zip([relative, error]) {
                    if needed >= *passing && needed > 0.0 && passing.is_finite() {
                        *passing = round_up(needed);
                    }
                }
            }
            bounds = self.bounds(least);
        }
        if self.worst > before {
            let shown = at_worst(reference(), current, self.tolerance, (worst_at, self.worst));
            self.shown = Some((start + worst_at, shown));
        }
    }

    fn zeros_that_pass(&self, golden: &Tensor) -> usize {
        let Rule::Fixed { rtol, atol, ulps } = self.tolerance.rule else { return 0 };
        if [atol, ulps] == [0.0; 2] && rtol < 1.0 {
            return 0;
        }
        let test = Test::new(golden.into(), self.tolerance);
        // What underflows is as good as zero.
        let sizes = golden.dtype.format().map_or(1.0, Format::min_normal)..f64::INFINITY;
        let passes = |size: &f64| sizes.contains(size) && *size <= test.fixed_budget(*size);
        let parts = golden.dtype.size() / golden.dtype.real().size();
        sizes_of(golden).into_iter().step_by(parts).map(f64::abs).filter(passes).count()
    }

    /// For the sieve: the `atol` and `rtol` of the largest share that passes so far, and `passing`.
    /// Until a block's `least` scaled `atol` is known, each element goes by its own size.
    fn bounds(&self, least: Option<f64>) -> [f64; 4] {
        let share = (self.worst.share * (1.0 + PRECISION)).min(1.0);
        let (atol, rtol, relative) = match (self.scaled.map(Scaled::bounds), self.tolerance.rule) {
            (Some([rtol, atol, rate]), _) => {
                least.map_or((atol, rtol, Some(rtol + rate)), |least| (least, rtol, None))
            }
            (None, Rule::Fixed { rtol, atol, .. }) => (atol, rtol, None),
            (None, Rule::Budget(_)) => return [0.0; 4],
        };
        let relative = self.passing[0].min(relative.map_or(f64::INFINITY, |own| own * share));
        [atol * share, rtol * share, relative, self.passing[1]].map(|x| x * (1.0 - MARGIN))
    }

    /// With the comparison of the blocks that follow.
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
        self.unchecked += later.unchecked;
        self
    }

    /// Of a tensor of that name and `shape`.
    pub fn unchecked(&self, name: &str, shape: &[usize]) -> Option<Unchecked> {
        near_zero(name, self.unchecked, shape.iter().product())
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
        let difference = Difference { hints, ..Difference::of(name, kind, elements) };
        let mut comparison = Comparison::Different(Box::new(difference));
        self.scaled.inspect(|scaled| scaled.explain(&mut comparison));
        comparison
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;
    use twinsor_core::element::describe;

    use super::*;
    use crate::{compare, slice};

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
        #![proptest_config(twinsor_core::seeded!())]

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
            let mut halves = [(); 2].map(|()| BlockComparison::new(&tolerance, None));
            for (at, (g, c)) in golden.chunks(block).zip(current.chunks(block)).enumerate() {
                halves[usize::from(at > 2)].add(at * block, &tensor(dtype, g), &tensor(dtype, c));
            }
            let ([first, second], golden, current) = (halves, tensor(dtype, &golden), tensor(dtype, &current));
            let blocks = first.join(second);
            let (test, least) = (Test::new((&golden).into(), &tolerance), dtype.format().map_or(1.0, Format::min_normal));
            let hides = |at: &usize| Number::at(&golden, *at).to_f64().abs() >= least && test.distance(*at, Number::Float(0.0)).passes();
            prop_assert_eq!(blocks.unchecked, (0..count(&golden)).filter(hides).count());
            assert_same(blocks.finish("y", &describe(&golden), &golden.shape), compare("y", (&golden).into(), &current, &tolerance, false));
        }

        #[test]
        fn the_scaled_default_gives_the_same_and_passes_nothing_that_assert_close_fails(
            pairs in prop::collection::vec(pair(), 1..600),
            dtype in prop::sample::select(vec![DType::F32, DType::F64, DType::F16, DType::BF16]),
            scale in prop::sample::select(vec![1e-30, 1e-6, 0.01, 1.0, 8e3]),
        ) {
            let (golden, current): (Vec<_>, Vec<_>) = pairs.into_iter().map(|(g, c)| (g * scale, c * scale)).unzip();
            let (golden, current) = (tensor(dtype, &golden), tensor(dtype, &current));
            let fixed = Tolerance::of(crate::assert_close(dtype));
            let scaled = Scaled::new(&fixed, (dtype, &golden.shape), |at| Ok::<_, ()>(slice(&golden, at))).unwrap();
            let budget = scaled.budget(&golden, &current).0;
            let reference = Reference { budget: Some(&budget), ..(&golden).into() };
            let tests = [Test::new(reference, &scaled.tolerance), Test::new((&golden).into(), &fixed)];
            for at in 0..count(&golden) {
                let [new, old] = tests.each_ref().map(|test| test.distance(at, Number::at(&current, at)).passes());
                prop_assert!(old || !new);
            }
            let (mut blocks, mut whole) = (BlockComparison::new(&fixed, Some(&scaled)), compare("y", reference, &current, &scaled.tolerance, false));
            blocks.add(0, &golden, &current);
            scaled.explain(&mut whole);
            assert_same(blocks.finish("y", &describe(&golden), &golden.shape), whole);
        }
    }

    #[track_caller]
    fn assert_same(blocks: Comparison, whole: Comparison) {
        match (blocks, whole) {
            (Comparison::Exact, Comparison::Exact) => {}
            (Comparison::Close(a), Comparison::Close(b)) => {
                assert!((a - b).abs() <= 2.0 * PRECISION * b)
            }
            (Comparison::Different(a), Comparison::Different(b)) => {
                assert_eq!(json!([a.message, a.elements]), json!([b.message, b.elements]));
            }
            _ => panic!("the verdicts differ"),
        }
    }
}
