//! Two tensors, element by element.

use serde::{Deserialize, Deserializer, Serialize};
use twinsor_protocol::Tensor;

use super::element::{Distance, Reference, Test, difference};
use super::hint;
use super::training::Moment;
use crate::element::{Format, Number, count, unravel};
use crate::tolerance::{Rule, Tolerance};

/// How many bad elements are named.
pub const NAMED: usize = 8;

pub enum Comparison {
    Exact,
    /// With the largest share of its allowance that an element uses.
    Close(f64),
    Different(Box<Difference>),
}

/// How one tensor is wrong.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Difference {
    pub output: String,
    /// The step that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training: Option<Moment>,
    pub message: String,
    #[serde(flatten)]
    pub elements: Option<Elements>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepName {
    /// Counted from 1.
    pub number: usize,
    pub op: String,
    /// The path of the module that makes the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
}

/// Numbers that are not finite are `null` in JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Elements {
    pub count: usize,
    pub bad: usize,
    pub first_bad: Vec<Vec<usize>>,
    pub worst: Worst,
    /// The largest error among the bad elements.
    #[serde(deserialize_with = "size")]
    pub max_error: f64,
    /// The bad elements apart by kind, so that a NaN hides no other error. Release 0.1.0 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub errors: Option<Errors>,
    /// The smallest `rtol`, and the smallest `atol`, that would pass on its own.
    #[serde(deserialize_with = "size")]
    pub passing_rtol: f64,
    #[serde(deserialize_with = "size")]
    pub passing_atol: f64,
    pub tolerance: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Errors {
    /// How many errors are not finite: one side has a NaN or an infinity that the other has not.
    pub not_finite: usize,
    /// The largest of the others.
    pub max_finite: f64,
}

impl Errors {
    pub(super) fn add(&mut self, error: f64) {
        if error.is_finite() {
            self.max_finite = self.max_finite.max(error);
        } else {
            self.not_finite += 1;
        }
    }

    pub(super) fn max(self) -> f64 {
        if self.not_finite > 0 { f64::INFINITY } else { self.max_finite }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worst {
    pub index: Vec<usize>,
    pub golden: String,
    pub current: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truth: Option<String>,
    #[serde(deserialize_with = "size")]
    pub error: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ulps: Option<f64>,
    /// The error in units of what is allowed, where anything is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budgets: Option<f64>,
}

/// JSON has `null` for an infinite one.
fn size<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::INFINITY))
}

impl Difference {
    pub fn new(output: &str, message: impl Into<String>) -> Self {
        Self { output: output.into(), message: message.into(), ..Self::default() }
    }

    /// In the elements of a tensor that `kind` describes.
    pub(super) fn of(output: &str, kind: &str, elements: Elements) -> Self {
        let Elements { bad, count, .. } = elements;
        let message = format!("differs in {bad} of the {count} elements of {kind}");
        Self { elements: Some(elements), ..Self::new(output, message) }
    }
}

pub fn describe(tensor: &Tensor) -> String {
    format!("{}{:?}", tensor.dtype, tensor.shape)
}

/// `has_poison` says whether the inputs had poison in their storage, which a NaN may come from.
pub fn compare(
    name: &str,
    reference: Reference,
    current: &Tensor,
    tolerance: &Tolerance,
    has_poison: bool,
) -> Comparison {
    let golden = reference.golden;
    if (golden.dtype, &golden.shape) != (current.dtype, &current.shape) {
        let message = format!("is {}, but the golden is {}", describe(current), describe(golden));
        let hints = hint::for_shapes(golden, current).into_iter().collect();
        return Comparison::Different(Box::new(Difference {
            hints,
            ..Difference::new(name, message)
        }));
    }
    let is_exact = golden.data == current.data;
    if is_exact && (reference.truth.is_none() || reference.budget.is_none()) {
        return Comparison::Exact;
    }
    let test = Test::new(reference, tolerance);
    let (mut bad, mut worst, mut errors) =
        (Vec::new(), (0, Distance::default()), Errors::default());
    for position in 0..count(golden) {
        if test.is_nearer(position, current, worst.1) {
            continue;
        }
        let distance = test.distance(position, Number::at(current, position));
        if !distance.passes() {
            bad.push(position);
            errors.add(distance.error);
        }
        if distance > worst.1 {
            worst = (position, distance);
        }
    }
    if bad.is_empty() {
        return if is_exact { Comparison::Exact } else { Comparison::Close(worst.1.share) };
    }
    let (passing_rtol, passing_atol) = passing(golden, current, worst.1);
    let elements = Elements {
        count: count(golden),
        bad: bad.len(),
        first_bad: bad.iter().take(NAMED).map(|&at| unravel(at, &golden.shape)).collect(),
        worst: at_worst(reference, current, tolerance, worst),
        max_error: errors.max(),
        errors: Some(errors),
        passing_rtol,
        passing_atol,
        tolerance: tolerance.describe(reference.budget.is_some()),
    };
    let hints = hint::for_elements(golden, current, &bad, has_poison);
    let difference = Difference::of(name, &describe(golden), elements);
    Comparison::Different(Box::new(Difference { hints, ..difference }))
}

pub(super) fn at_worst(
    reference: Reference,
    current: &Tensor,
    tolerance: &Tolerance,
    (position, distance): (usize, Distance),
) -> Worst {
    let golden = reference.golden;
    let show = |tensor: &Tensor| Number::at(tensor, position).show(tensor.dtype);
    let truth = reference.truth.filter(|_| matches!(tolerance.rule, Rule::Budget(_)));
    let right = Number::at(truth.unwrap_or(golden), position).to_f64();
    let ulps = Format::of(golden.dtype).map(|format| distance.error / format.ulp(right));
    Worst {
        index: unravel(position, &golden.shape),
        golden: show(golden),
        current: show(current),
        truth: truth
            .filter(|_| difference(Number::Float(right), Number::at(golden, position)) != 0.0)
            .map(show),
        error: distance.error,
        ulps: ulps.filter(|ulps| ulps.is_finite()),
        budgets: Some(distance.share).filter(|share| share.is_finite()),
    }
}

/// Both rounded up to two digits, so that they pass as printed.
fn passing(golden: &Tensor, current: &Tensor, worst: Distance) -> (f64, f64) {
    // No tolerance excuses the sign of a zero.
    let start = if worst.error == 0.0 { f64::INFINITY } else { 0.0 };
    let (rtol, atol) = (0..count(golden)).fold((start, start), |(rtol, atol): (f64, f64), at| {
        let right = Number::at(golden, at);
        match difference(right, Number::at(current, at)) {
            f64::INFINITY => (f64::INFINITY, f64::INFINITY),
            error => (rtol.max(error / right.to_f64().abs()), atol.max(error)),
        }
    });
    (round_up(rtol), round_up(atol))
}

pub(super) fn round_up(value: f64) -> f64 {
    let two_digits = |value: f64| format!("{value:.1e}").parse().unwrap_or(value);
    let mut steps = (0..12).map(|step| two_digits(value * (1.0 + 0.01 * f64::from(step))));
    steps.find(|rounded| *rounded > value).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn check(golden: &Tensor, current: &Tensor, rtol: f64, atol: f64) -> Option<Elements> {
        match compare(
            "y",
            golden.into(),
            current,
            &Tolerance::of(Rule::Fixed { rtol, atol, ulps: 0.0 }),
            false,
        ) {
            Comparison::Different(difference) => difference.elements,
            _ => None,
        }
    }

    #[test]
    fn a_nan_hides_no_other_element() {
        let golden = Tensor::from_f32(&[2, 2], &[f32::NAN, 1.0, 2.0, 3.0]);
        let found =
            check(&golden, &Tensor::from_f32(&[2, 2], &[f32::NAN, 1.5, 2.0, 9.0]), 0.0, 0.1)
                .unwrap();
        assert_eq!(found.first_bad, [[0, 1], [1, 1]]);
        assert_eq!(
            (found.worst.index, found.worst.current, found.max_error),
            (vec![1, 1], "9.0".into(), 6.0)
        );
    }

    #[test]
    fn the_signs_of_zeros_count_only_when_asked_for() {
        let (golden, current) = (Tensor::from_f32(&[1], &[0.0]), Tensor::from_f32(&[1], &[-0.0]));
        let mut tolerance = Tolerance::of(Rule::Budget(1.0));
        assert!(matches!(
            compare("y", (&golden).into(), &current, &tolerance, false),
            Comparison::Close(_)
        ));
        tolerance.signed_zeros = true;
        assert!(matches!(
            compare("y", (&golden).into(), &current, &tolerance, false),
            Comparison::Different(_)
        ));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bits_equal_themselves_and_one_changed_element_is_named(
            dtype in prop::sample::select(twinsor_protocol::DType::ALL),
            bytes in prop::collection::vec(any::<u8>(), 8..200),
            place: prop::sample::Index,
        ) {
            let data: Vec<_> = bytes.chunks_exact(8).flatten().map(|byte| if dtype.name() == "bool" { byte & 1 } else { *byte }).collect();
            let golden = Tensor { dtype, shape: vec![data.len() / dtype.size()], data };
            prop_assert!(check(&golden, &golden, 0.0, 0.0).is_none());
            let (mut current, at) = (golden.clone(), place.index(count(&golden)));
            current.data[at * dtype.size()] ^= 1;
            let are_nan = [&golden, &current].iter().all(|one| Number::at(one, at).to_f64().is_nan());
            for (a, b) in [(&golden, &current), (&current, &golden)] {
                prop_assert_eq!(check(a, b, 0.0, 0.0).map(|found| found.first_bad), (!are_nan).then(|| vec![vec![at]]));
            }
        }

        #[test]
        fn what_fails_is_what_the_formula_says(pairs in prop::collection::vec((-9.0..9f32, -1.0..1f32), 1..9), rtol in 0.0..0.2, atol in 0.0..0.5) {
            let (golden, current): (Vec<_>, Vec<_>) = pairs.into_iter().map(|(x, error)| (x, x + error)).unzip();
            let is_bad = |at: &usize| (f64::from(golden[*at]) - f64::from(current[*at])).abs() > atol + rtol * f64::from(golden[*at].abs());
            let bad: Vec<_> = (0..golden.len()).filter(is_bad).collect();
            let [golden, current] = [&golden, &current].map(|values| Tensor::from_f32(&[values.len()], values));
            prop_assert_eq!(check(&golden, &current, rtol, atol).map_or(vec![], |found| found.first_bad.concat()), bad);
        }

        #[test]
        fn the_passing_tolerances_pass_and_are_nearly_the_smallest(pairs in prop::collection::vec((0.1..9f32, 10.0..99f32), 1..9)) {
            let (golden, current): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
            let [golden, current] = [golden, current].map(|values| Tensor::from_f32(&[values.len()], &values));
            let Elements { passing_rtol: rtol, passing_atol: atol, .. } = check(&golden, &current, 0.0, 0.0).unwrap();
            prop_assert!(check(&golden, &current, rtol, 0.0).is_none() && check(&golden, &current, 0.0, atol).is_none());
            prop_assert!(check(&golden, &current, rtol * 0.88, 0.0).is_some() && check(&golden, &current, 0.0, atol * 0.88).is_some());
        }
    }
}
