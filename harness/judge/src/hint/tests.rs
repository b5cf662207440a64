use twinsor_core::outcome::Comparison;
use twinsor_protocol::DType;

use super::*;

fn tensor(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Tensor {
    let mut data = Vec::new();
    values.into_iter().for_each(|value| Number::Float(value).encode(dtype, &mut data));
    Tensor { dtype, shape: shape.into(), data }
}

/// The hints for a result that must fail, under a budget of `ulps` of each right value.
fn hints_of(dtype: DType, shape: &[usize], right: &[f64], found: &[f64], ulps: f64) -> String {
    let budgets = right.iter().map(|x| dtype.format().map_or(0.0, |own| ulps * own.ulp(*x)));
    let budget = tensor(DType::F64, shape, budgets);
    let [truth, golden, current] = [(DType::F64, right), (dtype, right), (dtype, found)]
        .map(|(dtype, values)| tensor(dtype, shape, values.iter().copied()));
    let reference = Reference { truth: Some(&truth), budget: Some(&budget), ..(&golden).into() };
    match crate::compare("y", reference, &current, &Tolerance::of(Rule::Budget(1.0)), false) {
        Comparison::Different(difference) => difference.hints.join("; "),
        _ => panic!("it passes"),
    }
}

fn value(position: usize) -> f64 {
    (position as f64 * 1.7 + 0.3).sin() * 3.0
}

/// From -1 to 1, with no relation to `x`.
fn noise(x: f64) -> f64 {
    (x * 1e6).sin()
}

/// For a 6 by 6 tensor whose element at each row and column is changed so.
fn hints_in(dtype: DType, change: impl Fn(usize, usize, f64) -> f64) -> String {
    let right: Vec<_> = (0..36).map(value).collect();
    let found: Vec<_> = (0..36).map(|at| change(at / 6, at % 6, right[at])).collect();
    hints_of(dtype, &[6, 6], &right, &found, 4.0)
}

fn hints(change: impl Fn(usize, usize, f64) -> f64) -> String {
    hints_in(DType::F32, change)
}

#[test]
fn each_pattern_gets_its_hint_and_no_other() {
    let spoilt = |is_wrong: bool, x: f64| if is_wrong { x + noise(x) } else { x };
    let constant = |what: &str| format!("the wrong elements are off by a constant {what}");
    assert_eq!(hints(|_, _, x| spoilt(true, x)), "");
    assert_eq!(hints(|_, _, _| 0.0), "the result is all zeros");
    assert_eq!(hints(|_, _, x| x * 1.0005), constant("factor of 1.0005"));
    assert_eq!(hints_in(DType::BF16, |_, _, x| x * 0.5), constant("factor of 0.5"));
    assert_eq!(hints(|_, _, x| -x), "the sign is flipped: a constant factor of -1");
    assert_eq!(hints(|_, _, x| x + 1.0), constant("1"));
    assert_eq!(hints(|r, c, _| value(c * 6 + r)), "the result is the golden transposed");
    assert_eq!(hints(|r, c, _| value(r * 6 + 5 - c)), "the values are right, but in another order");
    assert_eq!(hints(|r, _, x| spoilt(r == 2, x)), "only row 2 is wrong");
    assert_eq!(hints(|_, c, x| spoilt(c == 0, x)), "only column 0 is wrong");
    assert_eq!(hints(|_, c, x| spoilt(c == 5, x)), "only column 5, the tail, is wrong");
    assert_eq!(
        hints(|_, c, x| spoilt(c >= 4, x)),
        "only the tail is wrong: axis 1 from index 4 on"
    );
    assert_eq!(
        hints(|r, c, x| if r * 6 + c >= 33 { 0.0 } else { x }),
        "the wrong elements are zero, as if never written; only the tail is wrong: the last 3 elements"
    );
    assert!(hints(|_, _, _| f64::NAN).starts_with("the golden is finite here"));
}

#[test]
fn a_factor_is_told_from_one() {
    let said = hints_in(DType::F64, |_, _, x| x * (1.0 - 1.33e-8));
    assert_eq!(said, "the wrong elements are off by a constant factor of 1 - 1.33e-8");
    assert!(hints(|_, _, x| x * 1.00002).ends_with("factor of 1 + 2e-5"));
}

#[test]
fn errors_near_the_budget_have_no_pattern() {
    for dtype in [DType::F64, DType::F32, DType::F16, DType::BF16] {
        let ulp = |x: f64| dtype.format().unwrap().ulp(x);
        for (length, seed) in (2..40).flat_map(|length| (0..20).map(move |seed| (length, seed))) {
            // Dense values, as where a function levels off, and errors of one sign or both.
            let right: Vec<_> = (0..length).map(|at| 0.95 + value(at + seed) / 3e3).collect();
            let errors = |at: usize| {
                let error = if at + 1 == length { 6.0 } else { 7.0 * noise(value(at + 99 * seed)) };
                if seed % 2 == 0 { error.abs() } else { error }
            };
            let found = (0..length).map(|at| right[at] + errors(at) * ulp(right[at]));
            let said = hints_of(dtype, &[length], &right, &Vec::from_iter(found), 4.0);
            assert_eq!(said, "", "{dtype}, {length}, {seed}");
        }
    }
}

#[test]
fn a_permutation_explains_every_wrong_value_within_its_budget() {
    let moved = |by: f64| hints(|r, c, _| value(r * 6 + 5 - c) * (1.0 + by * noise(value(c))));
    assert_eq!([moved(1e-7).is_empty(), moved(5e-6).is_empty()], [false, true]);
    let flipped = hints_of(DType::Bool, &[4], &[1.0, 0.0, 1.0, 0.0], &[0.0, 1.0, 0.0, 1.0], 0.0);
    assert_eq!(flipped, "");
}

#[test]
fn a_narrower_format_is_told_from_a_wrong_formula_of_that_size() {
    let rounded = |dtype: DType| hints(|_, _, x| dtype.format().unwrap().round(x));
    let size = |what: &str| format!("the errors are the size of {what}");
    assert_eq!(rounded(DType::F16), size("TF32 or f16 rounding, and every value fits in f16"));
    assert_eq!(rounded(DType::BF16), size("bf16 rounding, and every value fits in bf16"));
    assert_eq!(hints(|_, _, x| x * (1.0 + 4e-4 * noise(x))), size("TF32 or f16 rounding"));
    assert_eq!(hints(|_, _, x| x * (1.0 + 2e-4 * x)), "");

    // As `exp(x) - 1` gives them.
    let right: Vec<_> = (0..36).map(|at| value(at) * 4e-6).collect();
    let found: Vec<_> = right.iter().map(|x| f64::from((1.0 + x) as f32) - 1.0).collect();
    assert!(!hints_of(DType::F32, &[36], &right, &found, 4.0).contains("fits in"));
}

#[test]
fn special_values_are_no_tail_and_an_underflow_is_no_missing_write() {
    let last = |right: f64, found: f64| {
        let [right, found] = [right, found].map(|last| [1.0, 2.0, 1e-40, 1.5, last]);
        hints_of(DType::F32, &[5], &right, &found, 0.0)
    };
    assert!(last(f64::NAN, 0.0).starts_with("NaN is lost") && !last(f64::NAN, 0.0).contains(';'));
    assert_eq!(last(1e30, 1.1e30), "");
    assert_eq!(last(1.25, 9.0), "only the tail is wrong: the last 1 element");
    assert_eq!(last(1e-43, 0.0), "the wrong elements are zero");

    let right: Vec<_> = (0..12).map(|at| 0.5f64.powi(at)).collect();
    let found: Vec<_> = right.iter().map(|x| if *x < 0.005 { 0.0 } else { *x }).collect();
    assert_eq!(
        hints_of(DType::F32, &[12], &right, &found, 4.0),
        "the wrong elements are zero; only the tail is wrong: the last 4 elements, where the values are also the smallest"
    );
    assert_eq!(hints_of(DType::F32, &[2], &[1.0, 1e-40], &[1.0, 0.0], 0.0), FLUSHED);
}

#[test]
fn a_row_is_not_the_only_wrong_one_because_the_others_have_wider_budgets() {
    let of = |change: fn(usize) -> f64| {
        tensor(DType::F32, &[6, 6], (0..36).map(|at| value(at) + change(at)))
    };
    let (golden, current) = (of(|_| 0.0), of(|at| 0.1 * noise(value(at))));
    let budget = tensor(DType::F32, &[6, 6], (0..36).map(|at| if at < 6 { 1e-6 } else { 9.0 }));
    let reference = Reference { budget: Some(&budget), ..(&golden).into() };
    let tolerance = Tolerance::of(Rule::Budget(1.0));
    assert!(for_elements(reference, &tolerance, &current, &[0, 1, 2, 3, 4, 5], false).is_empty());
}

#[test]
fn a_row_that_became_a_column_is_no_wrong_keepdim() {
    let of = |a: &[usize], b: &[usize]| {
        let [a, b] = [a, b].map(|shape| tensor(DType::F32, shape, [0.0; 3]));
        for_shapes(&a, &b).unwrap()
    };
    assert_eq!(of(&[1, 3], &[3, 1]), "the shape is transposed");
    assert!(of(&[3], &[3, 1]).ends_with("keepdim"));
}
