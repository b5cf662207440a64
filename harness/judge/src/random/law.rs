//! From draws to their ranks: where each lies in its law, between 0 and 1. Whatever the law, the
//! ranks of sound draws are uniform and independent.

use std::f64::consts::{PI, SQRT_2};
use std::ops::Range;

use twinsor_core::element::{Number, count, difference};
use twinsor_core::golden::{Family, Golden, Law};
use twinsor_protocol::Tensor;

use crate::element::value;

/// A draw may be this many ULP from the exact one that it stands for.
const ULPS: f64 = 2.0;

pub struct Distribution<'a> {
    pub law: &'a Law,
    /// Those of its draws.
    pub numbers: Range<usize>,
    a: &'a Tensor,
    b: &'a Tensor,
    sample: Option<&'a Tensor>,
}

/// The share of the law that lies below a draw, and the share that does not lie above it.
#[derive(Clone, Copy)]
pub struct Rank {
    pub low: f64,
    pub high: f64,
}

/// The draws that the law cannot give.
pub struct Impossible {
    pub first: usize,
    pub count: usize,
}

impl<'a> Distribution<'a> {
    pub fn all(golden: &'a Golden) -> Vec<Self> {
        let mut end = 0;
        let one = |(at, law): (usize, &'a Law)| {
            let tensor = |key| golden.tensors.get(&format!("{at}.{key}"));
            let (a, numbers) = (tensor("a")?, end..end + law.count());
            end = numbers.end;
            Some(Self { law, numbers, a, b: tensor("b").unwrap_or(a), sample: tensor("sample") })
        };
        golden.record.laws.iter().enumerate().map_while(one).collect()
    }

    /// What the golden has drawn for a Bernoulli draw.
    pub fn golden_side(&self, number: usize) -> bool {
        self.sample.is_some_and(|sample| value(sample, number - self.numbers.start) != 0.0)
    }

    pub fn is_discrete(&self) -> bool {
        use Family::*;
        matches!(self.law.family, Bernoulli | Geometric | Poisson | Integers | Choices | Distinct)
    }

    /// The rank that parts its draws into low and high ones best.
    pub fn split(&self, at: usize) -> f64 {
        if self.law.family == Family::Bernoulli { 1.0 - self.parameters(at).0 } else { 0.5 }
    }

    pub fn describe(&self) -> String {
        let ((a, b), op) = (self.parameters(0), &self.law.op);
        match self.law.family {
            Family::Choices | Family::Distinct => format!("`{op}`"),
            _ if count(self.a).max(count(self.b)) > 1 => format!("`{op}` with these parameters"),
            Family::Bernoulli => format!("a mask that keeps {:.3}%", 100.0 * a).replace(".000", ""),
            Family::Uniform => format!("`{op}` in [{a}, {b})"),
            Family::Integers => format!("`{op}` from {a} to {b}"),
            Family::Normal | Family::LogNormal | Family::Cauchy => {
                format!("`{op}` with {a} and {b}")
            }
            Family::Exponential | Family::Geometric | Family::Poisson => format!("`{op}` with {a}"),
        }
    }

    fn parameters(&self, at: usize) -> (f64, f64) {
        let of = |tensor| value(tensor, at % count(tensor).max(1));
        (of(self.a), of(self.b))
    }

    /// For each draw that an output shows.
    pub fn ranks(&self, drawn: &[Option<Number>]) -> Result<Vec<Option<Rank>>, Impossible> {
        let found: Vec<_> = match self.law.family {
            Family::Choices | Family::Distinct => self.of_indices(drawn),
            _ => drawn
                .iter()
                .enumerate()
                .map(|(at, one)| one.map(|one| self.rank(at, one)))
                .collect(),
        };
        let mut impossible = (0..found.len()).filter(|at| matches!(found[*at], Some(None)));
        match impossible.next() {
            Some(first) => Err(Impossible { first, count: 1 + impossible.count() }),
            None => Ok(found.into_iter().map(Option::flatten).collect()),
        }
    }

    /// `None` for what the law cannot give.
    fn rank(&self, at: usize, drawn: Number) -> Option<Rank> {
        let (x, (a, b), format) = (drawn.to_f64(), self.parameters(at), self.law.dtype.format());
        let round = |value| format.map_or(value, |format| format.round(value));
        let is_possible = match self.law.family {
            _ if x.is_nan() || (self.is_discrete() && x.is_finite() && x.fract() != 0.0) => false,
            Family::Uniform => round(a).min(a) <= x && x <= round(b).max(b) && x != b,
            Family::Integers if format.is_none() => {
                let (low, high) = (Number::at(self.a, 0), Number::at(self.b, 0));
                // An f64 cannot tell large integers apart, but their differences are exact.
                (a..=b).contains(&x)
                    && difference(low, drawn).max(difference(drawn, high)) <= difference(low, high)
            }
            Family::Integers => (round(a).min(a)..=round(b).max(b)).contains(&x),
            Family::LogNormal | Family::Exponential | Family::Poisson => x >= 0.0,
            Family::Geometric => x >= 1.0,
            _ => true,
        };
        // An infinity stands for all that lies past the largest number.
        let edge = format.map_or(x, |format| x.clamp(-format.max(), format.max()));
        let reach = format.map_or(0.0, |format| ULPS * format.ulp(edge));
        let (below, above) = match self.is_discrete() {
            true if reach <= ULPS => (edge - 1.0, x),
            true => ((edge - reach).floor() - 1.0, (x + reach).ceil()),
            false => (x.min(edge) - reach, x.max(edge) + reach),
        };
        let rank = Rank { low: self.up_to(at, below), high: self.up_to(at, above) };
        let is_too_far = x.is_infinite() && rank.high - rank.low < 1e-20;
        (is_possible && !is_too_far).then_some(rank)
    }

    /// The distribution function.
    fn up_to(&self, at: usize, x: f64) -> f64 {
        let (a, b) = self.parameters(at);
        let normal = |x: f64| libm::erfc((a - x) / b / SQRT_2) / 2.0;
        let share = match self.law.family {
            Family::Bernoulli if x < 0.0 => 0.0,
            Family::Bernoulli => (1.0 - a).max(x),
            Family::Uniform => (x - a) / (b - a),
            Family::Integers => (x - a + 1.0) / (b - a + 1.0),
            Family::Normal => normal(x),
            Family::LogNormal => normal(libm::log(x.max(0.0))),
            Family::Cauchy => 0.5 + libm::atan((x - a) / b) / PI,
            Family::Exponential => -libm::expm1(-a * x),
            Family::Geometric => -libm::expm1(x * libm::log1p(-a)),
            Family::Poisson => poisson(a, x),
            Family::Choices | Family::Distinct => f64::NAN,
        };
        share.clamp(0.0, 1.0)
    }

    /// Without replacement, each index is ranked among those that are left.
    fn of_indices(&self, drawn: &[Option<Number>]) -> Vec<Option<Option<Rank>>> {
        let length = self.a.shape.last().copied().unwrap_or(1).max(1);
        let picks = drawn.len() / (count(self.a) / length).max(1);
        let mut found = Vec::new();
        for (row, drawn) in drawn.chunks(picks.max(1)).enumerate() {
            let weights: Vec<_> = (0..length).map(|at| value(self.a, row * length + at)).collect();
            let is_even = weights.iter().all(|weight| *weight == weights[0]);
            let (mut left, mut is_taken) = (PrefixSums::of(&weights), vec![false; length]);
            let mut positive = weights.iter().filter(|weight| **weight > 0.0).count();
            let (whole, mut is_known) = (left.before(length), true);
            for one in drawn {
                let Some(x) = one.map(Number::to_f64) else {
                    // What is left now depends on a draw that no output shows.
                    is_known &= is_even || self.law.family == Family::Choices;
                    found.push(None);
                    continue;
                };
                let at = x as usize;
                if at as f64 != x
                    || is_taken.get(at) != Some(&false)
                    || (weights[at] == 0.0 && positive > 0 && is_known)
                {
                    found.push(Some(None));
                    continue;
                }
                let (low, total) = (left.before(at), left.before(length));
                let rank = Rank { low: low / total, high: (low + weights[at]) / total };
                // Little is left of the digits of a sum from which nearly all has been taken.
                found.push((is_known && total > 1e-6 * whole).then_some(Some(rank)));
                if self.law.family == Family::Distinct {
                    left.add(at, -weights[at]);
                    is_taken[at] = true;
                    positive -= usize::from(weights[at] > 0.0);
                }
            }
        }
        found
    }
}

/// Up to `x`, from the terms within 12 standard deviations.
fn poisson(rate: f64, x: f64) -> f64 {
    // The law's slack covers the error of this approximation.
    if rate > 1e4 {
        return libm::erfc((rate - x - 0.5) / (2.0 * rate).sqrt()) / 2.0;
    }
    let reach = 12.0 * rate.sqrt() + 30.0;
    let first = (rate - reach).max(0.0).floor();
    let mut term = libm::exp(first * libm::log(rate) - rate - libm::lgamma(first + 1.0));
    let (mut sum, mut at) = (0.0, first);
    while at <= x.min(rate + reach) {
        (sum, at) = (sum + term, at + 1.0);
        term *= rate / at;
    }
    sum
}

/// A Fenwick tree.
struct PrefixSums(Vec<f64>);

impl PrefixSums {
    fn of(values: &[f64]) -> Self {
        let mut sums = Self(vec![0.0; values.len()]);
        values.iter().enumerate().for_each(|(at, value)| sums.add(at, *value));
        sums
    }

    fn add(&mut self, mut at: usize, value: f64) {
        while let Some(sum) = self.0.get_mut(at) {
            *sum += value;
            at |= at + 1;
        }
    }

    fn before(&self, end: usize) -> f64 {
        let ends = std::iter::successors(Some(end), |end| Some(end & end.checked_sub(1)?));
        ends.take_while(|end| *end > 0).map(|end| self.0[end - 1]).sum()
    }
}
