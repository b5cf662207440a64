//! The test that one element must pass.

use std::collections::BTreeMap;

use twinsor_core::element::{Number, bytes_at, difference};
use twinsor_core::tolerance::{Rule, Tolerance};
use twinsor_protocol::{DType, Format, Tensor};

/// What is known of the right answer.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub golden: &'a Tensor,
    /// The program in f64, where that is not the golden.
    pub truth: Option<&'a Tensor>,
    /// How far from the truth each element may be. Without it, none may.
    pub budget: Option<&'a Tensor>,
    /// How large the errors of the whole tensor and of its rows may be.
    pub limits: Option<&'a Tensor>,
    pub reasons: Option<Reasons<'a>>,
    /// Whether the order of an operand judges it. Zero is then a value like any other.
    pub has_indices: bool,
}

/// Why the oracle could not bound some elements: a code for each, and the text of each code.
#[derive(Clone, Copy)]
pub struct Reasons<'a> {
    pub codes: &'a Tensor,
    pub texts: &'a BTreeMap<u8, String>,
}

impl<'a> Reasons<'a> {
    pub fn at(self, position: usize) -> Option<&'a str> {
        self.texts.get(self.codes.data.get(position)?).map(String::as_str)
    }
}

impl<'a> From<&'a Tensor> for Reference<'a> {
    fn from(golden: &'a Tensor) -> Self {
        Self { golden, truth: None, budget: None, limits: None, reasons: None, has_indices: false }
    }
}

/// How far one element is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Distance {
    /// The share of its budget that it uses: it passes up to 1.
    pub share: f64,
    /// The difference, which is infinite between a finite value and one that is not.
    pub error: f64,
}

impl Distance {
    pub fn passes(self) -> bool {
        self.share <= 1.0
    }

    fn new(error: f64, budget: f64) -> Self {
        Self {
            share: if error == 0.0 {
                0.0
            } else if error.is_finite() {
                error / budget
            } else {
                error
            },
            error,
        }
    }
}

pub struct Test<'a> {
    pub reference: Reference<'a>,
    pub tolerance: &'a Tolerance,
    format: Option<Format>,
}

impl<'a> Test<'a> {
    pub fn new(reference: Reference<'a>, tolerance: &'a Tolerance) -> Self {
        Self { reference, tolerance, format: reference.golden.dtype.format() }
    }

    /// A short cut for most elements: true only if this one passes, and is no further than `worst`.
    #[inline]
    pub fn is_nearer(&self, position: usize, current: &Tensor, worst: Distance) -> bool {
        let Reference { truth: Some(truth), budget: Some(budget), .. } = self.reference else {
            return false;
        };
        let (Rule::Budget(scale), false, true) =
            (self.tolerance.rule, self.tolerance.signed_zeros, current.dtype.is_float())
        else {
            return false;
        };
        let [found, right, budget] = [current, truth, budget].map(|of| value(of, position));
        let is_rounded = match current.dtype {
            DType::F32 => found == f64::from(right as f32),
            _ => self.format.is_some_and(|format| found == format.round(right)),
        };
        (is_rounded && found.is_finite())
            | ((found - right).abs() < budget * scale * worst.share.min(1.0) * 0.999)
    }

    fn stored_budget(&self, position: usize) -> f64 {
        self.reference.budget.map_or(0.0, |budget| Number::at(budget, position).abs())
    }

    fn extra(&self, position: usize) -> f64 {
        let Reference { golden, truth, .. } = self.reference;
        self.tolerance.extra.at(Number::at(truth.unwrap_or(golden), position).abs())
    }

    /// How far the element at `position` may be off.
    #[inline]
    pub fn budget(&self, position: usize) -> f64 {
        match self.tolerance.rule {
            Rule::Budget(scale) => match self.stored_budget(position) {
                f64::INFINITY => f64::INFINITY,
                budget => budget * scale + self.extra(position),
            },
            Rule::Fixed { .. } => {
                self.fixed_budget(Number::at(self.reference.golden, position).abs())
            }
        }
    }

    /// How far a fixed tolerance lets an element be from `golden`.
    #[inline]
    pub fn fixed_budget(&self, golden: f64) -> f64 {
        let Rule::Fixed { rtol, atol, ulps } = self.tolerance.rule else { return 0.0 };
        let ulp = self.format.map_or(1.0, |format| format.ulp(golden));
        (atol + rtol * golden.abs()).max(ulps * ulp)
    }

    /// Of `current`, as the element at `position`.
    #[inline]
    pub fn distance(&self, position: usize, current: Number) -> Distance {
        let Reference { golden, truth, budget, .. } = self.reference;
        let at = |tensor| Number::at(tensor, position);
        let (golden, truth) = (at(golden), truth.map(at));
        let budget = budget.map_or([0.0; 2], |budget| at(budget).parts());
        if !matches!(golden, Number::Complex(..)) {
            return self.of_real(position, golden, truth.map(Number::to_f64), budget[0], current);
        }
        // Kernels differ in which parts a NaN reaches.
        let is_fixed = matches!(self.tolerance.rule, Rule::Fixed { .. });
        if current.is_nan()
            && golden.is_nan()
            && (is_fixed || truth.is_some() || self.reference.budget.is_some())
        {
            return Distance::default();
        }
        let [re, im] = [0, 1].map(|part| {
            let [golden, current] = [golden, current].map(|own| Number::Float(own.parts()[part]));
            self.of_real(
                position,
                golden,
                truth.map(|own| own.parts()[part]),
                budget[part],
                current,
            )
        });
        let share = if is_fixed { re.share.hypot(im.share) } else { re.share.max(im.share) };
        Distance { share, error: re.error.hypot(im.error) }
    }

    /// Of a real element, or of one part of a complex one.
    #[inline]
    fn of_real(
        &self,
        position: usize,
        golden: Number,
        truth: Option<f64>,
        budget: f64,
        current: Number,
    ) -> Distance {
        // PyTorch's own answer is arbitrary here, and only a fixed tolerance holds a runner to it.
        if budget == f64::INFINITY && matches!(self.tolerance.rule, Rule::Budget(_)) {
            return Distance::default();
        }
        let (g, c) = (golden.to_f64(), current.to_f64());
        if self.tolerance.signed_zeros
            && g == 0.0
            && c == 0.0
            && g.is_sign_negative() != c.is_sign_negative()
        {
            return Distance { share: f64::INFINITY, error: 0.0 };
        }
        let error = difference(golden, current);
        let truth = truth.unwrap_or(g);
        // An f64 cannot tell large integers apart, so those are measured from the golden.
        let is_from_golden = match self.format {
            Some(_) => budget == 0.0 && self.reference.truth.is_none(),
            None => truth == g,
        };
        let extra = match self.reference.golden.dtype.is_complex() {
            true => self.extra(position),
            false => self.tolerance.extra.at(truth),
        };
        match self.tolerance.rule {
            Rule::Fixed { .. } => Distance::new(error, self.budget(position)),
            Rule::Budget(scale) if is_from_golden => Distance::new(error, budget * scale + extra),
            Rule::Budget(scale) => {
                // An answer that the oracle has flagged is no excuse for the same one.
                let is_flagged = g.is_finite()
                    && truth.is_finite()
                    && budget > 0.0
                    && (g - truth).abs() > budget;
                // Where PyTorch itself overflows on the way, the order of the steps decides whether that
                // ends in an infinity or in NaN.
                if ((g.is_nan() && c.is_infinite()) || (g.is_infinite() && c.is_nan()))
                    && self.format.is_some_and(|format| truth.abs() + budget < format.max())
                {
                    return Distance::default();
                }
                let distance = self.against(truth, c, budget * scale + extra);
                if error == 0.0 && !is_flagged && !distance.passes() {
                    Distance::default()
                } else {
                    distance
                }
            }
        }
    }

    fn against(&self, truth: f64, current: f64, budget: f64) -> Distance {
        let round = |value: f64| self.format.map_or(value, |format| format.round(value));
        // An infinity is right wherever a value within the budget overflows. Some formats give NaN.
        let nearest = if current.is_infinite() { truth + budget.copysign(current) } else { truth };
        let is_overflow =
            current.is_nan() && !truth.is_nan() && round(truth.abs() + budget).is_nan();
        if round(nearest) == current || is_overflow {
            return Distance::default();
        }
        Distance::new(difference(Number::Float(truth), Number::Float(current)), budget)
    }
}

#[inline]
pub fn value(tensor: &Tensor, position: usize) -> f64 {
    tensor.dtype.decode(bytes_at(tensor, position))
}

/// The defaults of `torch.testing.assert_close`.
pub fn assert_close(dtype: DType) -> Rule {
    let (rtol, atol) = match dtype.real() {
        DType::F64 => (1e-7, 1e-7),
        DType::F32 => (1.3e-6, 1e-5),
        DType::F16 => (1e-3, 1e-5),
        DType::BF16 => (1.6e-2, 1e-5),
        _ => (0.0, 0.0),
    };
    Rule::Fixed { rtol, atol, ulps: 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INF: f64 = f64::INFINITY;

    fn tensor(dtype: DType, value: f64) -> Tensor {
        let mut data = Vec::new();
        Number::Float(value).encode(dtype, &mut data);
        Tensor { dtype, shape: vec![], data }
    }

    /// Whether an f16 element passes.
    fn passes(rule: Rule, [golden, truth, budget]: [f64; 3], current: f64) -> bool {
        let (golden, truth, budget) =
            (tensor(DType::F16, golden), tensor(DType::F64, truth), tensor(DType::F64, budget));
        let reference =
            Reference { truth: Some(&truth), budget: Some(&budget), ..(&golden).into() };
        Test::new(reference, &Tolerance::of(rule)).distance(0, Number::Float(current)).passes()
    }

    #[test]
    fn nan_and_infinity_match_only_themselves_under_any_rule() {
        let values = [1.0, INF, -INF, f64::NAN];
        for rule in [Rule::Budget(1.0), Rule::Fixed { rtol: 1e9, atol: 1e9, ulps: 1e9 }] {
            for (i, golden) in values.into_iter().enumerate() {
                for (j, current) in values.into_iter().enumerate() {
                    assert_eq!(
                        passes(rule, [golden, golden, 100.0], current),
                        i == j,
                        "{golden} {current}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_budget_is_measured_from_the_truth() {
        let known = [1.25, 1.0, 0.5];
        assert_eq!(
            [0.25, 0.5, 1.5, 1.75].map(|c| passes(Rule::Budget(1.0), known, c)),
            [false, true, true, false]
        );
        assert!(passes(Rule::Budget(2.0), known, 1.75));
        assert!(passes(Rule::Budget(0.0), known, 1.25));
    }

    #[test]
    fn one_rounding_gives_the_golden_or_the_rounded_truth() {
        let known = [2050.0, 2048.9, 0.0];
        assert_eq!(
            [2046.0, 2048.0, 2050.0, 2052.0].map(|c| passes(Rule::Budget(1.0), known, c)),
            [false, true, true, false]
        );
    }

    #[test]
    fn overflow_is_right_only_within_the_budget() {
        assert!(passes(Rule::Budget(1.0), [65504.0, 65500.0, 30.0], INF));
        assert!(!passes(Rule::Budget(1.0), [65504.0, 65500.0, 10.0], INF));
        assert!(!passes(Rule::Budget(1.0), [INF, 162_754.0, 100.0], 65504.0));
    }

    #[test]
    fn an_overflow_on_the_way_may_end_in_an_infinity_or_in_nan() {
        assert_eq!(
            [INF, -INF, f64::NAN, 3.0, 4.0].map(|c| passes(
                Rule::Budget(1.0),
                [f64::NAN, 3.0, 0.1],
                c
            )),
            [true, true, true, true, false]
        );
        assert!(!passes(Rule::Budget(1.0), [INF, 162_754.0, 100.0], f64::NAN));
        assert!(!passes(Rule::Budget(1.0), [INF, 3.0, 0.1], -INF));
        assert!(!passes(Rule::Budget(1.0), [f64::NAN, INF, 0.0], -INF));
    }

    #[test]
    fn a_golden_outside_its_own_budget_is_no_excuse() {
        assert!(!passes(Rule::Budget(1.0), [256.0, 4096.0, 8.0], 256.0));
        assert!(passes(Rule::Budget(1.0), [256.0, 4096.0, 8.0], 4096.0));
    }

    #[test]
    fn large_integers_are_told_apart() {
        assert_eq!(difference(Number::Int(1 << 60), Number::Int((1 << 60) + 1)), 1.0);
    }
}
