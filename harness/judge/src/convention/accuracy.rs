//! The accuracy that a library may have chosen. Each of these is far below a gross error.

use twinsor_core::element::{Number, difference};
use twinsor_protocol::{DType, Format};

use super::Output;

/// The ops whose results are of the order of 1 or of their operand, and whose usual formulas cancel
/// or saturate near zero. `expm1` and `log1p` are there to avoid just that.
pub const FUNCTIONS: &str = "sigmoid tanh erf erfc log log2 log10 sin cos tan sinh asin \
    acos atan asinh acosh atanh elu celu selu gelu silu mish softplus log_sigmoid logit glu \
    hardsigmoid hardswish tanhshrink softsign sinc erfinv lgamma digamma ndtr log_ndtr expit \
    logaddexp logaddexp2 binary_cross_entropy binary_cross_entropy_with_logits soft_margin_loss";

pub const INTERPOLATIONS: &str = "upsample_linear1d upsample_bilinear2d upsample_trilinear3d \
    upsample_bicubic2d upsample_bilinear2d_aa upsample_bicubic2d_aa";

/// In epsilons of the result. Fast exponentials and their like stay within 2^-17 in f32.
const RELATIVE: f64 = 64.0;

/// In budgets, for an element whose terms cancel.
const BUDGETS: f64 = 4.0;

/// In epsilons of a typical element.
const RESIDUE: f64 = 4.0;

/// In epsilons of 1, for a formula of a few steps and a seed of up to 2.
const ABSOLUTE: f64 = 16.0;
const ABSOLUTE_IN_A_HALF: f64 = 1.0;

/// Halves are taken to be computed in f32.
fn working(output: &Output) -> Option<Format> {
    let dtype = output.dtype().real();
    dtype.format().map(|own| if dtype == DType::F64 { own } else { Format::F32 })
}

/// A move, a selection or a `round` has one right result. Arithmetic has no budget either where
/// PyTorch's way is exact, as in an interpolation of one pixel, but another way need not be.
fn rounds(output: &Output) -> bool {
    output.test.reference.budget.is_some()
        || output.depends_on("add sub mul div reciprocal square prod cumprod")
        || (output.is_gradient() && output.depends_on("scatter_reduce"))
        || output.depends_on(INTERPOLATIONS)
}

/// A term of a gradient may be taken back again, as in `g - g * mask`, and leave its rounding.
fn residue(output: &Output, epsilon: f64) -> f64 {
    if output.is_gradient() { RESIDUE * epsilon * output.typical() } else { 0.0 }
}

fn within(output: &Output, limit: impl Fn(usize) -> f64) -> Vec<usize> {
    let is_within = |at: usize| {
        let error = difference(output.truth(at), Number::at(output.current, at));
        // The sign of a zero is no matter of accuracy.
        error.is_finite() && error <= limit(at) && (error > 0.0 || output.fails_as_a_whole)
    };
    output.those(is_within)
}

/// A half has so few digits that a few ULP of it can hide a bug.
pub fn few_ulps(output: &Output) -> Vec<usize> {
    let Some(format) =
        working(output).filter(|_| output.dtype().real().size() >= 4 && rounds(output))
    else {
        return Vec::new();
    };
    let (typical, residue) = (output.typical(), residue(output, format.epsilon()));
    within(output, |at| {
        let (size, budget) = (output.truth(at).abs(), output.test.budget(at));
        // A budget that is large already must not grow into a gross error.
        let cancelled = (BUDGETS * budget).min(budget + size / 1024.0 + 1e-5 * typical);
        (budget + RELATIVE * format.epsilon() * size).max(cancelled).max(residue)
    })
}

pub fn absolute_error(output: &Output) -> Vec<usize> {
    let is_due = output.depends_on(FUNCTIONS) && !output.fails_as_a_whole;
    let Some(format) = working(output).filter(|_| is_due) else { return Vec::new() };
    // Where steps are declared to be rounded to a half, the formula cancels in that.
    let half = output.test.tolerance.half().map_or(0.0, |own| ABSOLUTE_IN_A_HALF * own.epsilon());
    within(output, |at| output.room(at, 0.0) + half.max(ABSOLUTE * format.epsilon()))
}

pub fn f32_accuracy(output: &Output) -> Vec<usize> {
    if output.dtype().real() != DType::F64 || !rounds(output) {
        return Vec::new();
    }
    // The budget tells how much its terms cancel, which an f32 would feel as well.
    let (epsilon, ratio) = (Format::F32.epsilon(), Format::F32.epsilon() / Format::F64.epsilon());
    let floor = if output.depends_on(FUNCTIONS) { ABSOLUTE * epsilon } else { 0.0 };
    let floor = floor.max(residue(output, epsilon));
    let typical = output.typical();
    within(output, |at| {
        let (size, budget) = (output.truth(at).abs(), output.test.budget(at));
        budget
            + (ratio * budget).min(size.max(typical) / 1024.0)
            + RELATIVE * epsilon * size
            + floor
    })
}
