//! Two tensors, element by element.

use std::ops::Range;

use twinsor_core::element::{Number, count, describe, difference, unravel};
use twinsor_core::outcome::{Comparison, Difference, Elements, Errors, NAMED, Worst};
use twinsor_core::tolerance::{Rule, Tolerance};
use twinsor_protocol::Tensor;

use super::element::{Distance, Reference, Test};
use super::hint;
use super::statistics::{Excess, Statistics};

/// `has_poison` says that a trial has shown `current` to depend on the storage outside a view.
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
    let mut excess = None;
    if bad.is_empty() {
        if is_exact {
            return Comparison::Exact;
        }
        excess = Statistics::new(reference, tolerance).and_then(|own| own.excess(current));
        let Some(excess) = &excess else { return Comparison::Close(worst.1.share) };
        worst.1 = Distance::default();
        for position in excess.elements.iter().cloned().flatten() {
            let distance = test.distance(position, Number::at(current, position));
            errors.add(distance.error);
            worst = if distance > worst.1 { (position, distance) } else { worst };
        }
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
    if let Some(Excess { statistic, message, elements: ranges }) = excess {
        let elements = Some(Elements { bad: ranges.iter().map(Range::len).sum(), ..elements });
        let statistic = Some(statistic);
        return Comparison::Different(Box::new(Difference {
            elements,
            statistic,
            ..Difference::new(name, message)
        }));
    }
    let hints = hint::for_elements(reference, tolerance, current, &bad, has_poison);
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
    let right = Number::at(truth.unwrap_or(golden), position);
    let ulps = golden.dtype.format().map(|format| distance.error / format.ulp(right.abs()));
    Worst {
        index: unravel(position, &golden.shape),
        golden: show(golden),
        current: show(current),
        truth: truth.filter(|_| difference(right, Number::at(golden, position)) != 0.0).map(show),
        error: distance.error,
        ulps: ulps.filter(|ulps| ulps.is_finite()),
        budgets: Some(distance.share).filter(|share| share.is_finite()),
    }
}

/// Both rounded up to two digits, so that they pass as printed.
fn passing(golden: &Tensor, current: &Tensor, worst: Distance) -> (f64, f64) {
    // No tolerance excuses the sign of a zero.
    let start = if worst.error == 0.0 && worst.share > 0.0 { f64::INFINITY } else { 0.0 };
    let (rtol, atol) = (0..count(golden)).fold((start, start), |(rtol, atol): (f64, f64), at| {
        let right = Number::at(golden, at);
        match difference(right, Number::at(current, at)) {
            f64::INFINITY => (f64::INFINITY, f64::INFINITY),
            error => (rtol.max(error / right.abs()), atol.max(error)),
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
        #![proptest_config(twinsor_core::seeded!())]

        #[test]
        fn any_bits_equal_themselves_and_one_changed_element_is_named(
            dtype in prop::sample::select(twinsor_protocol::DType::ALL),
            bytes in prop::collection::vec(any::<u8>(), 16..200),
            place: prop::sample::Index,
        ) {
            let data: Vec<_> = bytes.chunks_exact(16).flatten().map(|byte| if dtype.name() == "bool" { byte & 1 } else { *byte }).collect();
            let golden = Tensor { dtype, shape: vec![data.len() / dtype.size()], data };
            prop_assert!(check(&golden, &golden, 0.0, 0.0).is_none());
            let (mut current, at) = (golden.clone(), place.index(count(&golden)));
            current.data[at * dtype.size()] ^= 1;
            let are_nan = [&golden, &current].iter().all(|one| Number::at(one, at).is_nan());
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
