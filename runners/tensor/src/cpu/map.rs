//! Elementwise loops.

use super::{Strided, starts};
use crate::Layout;
use crate::backend::MapOp;

pub(super) fn map(op: MapOp, operands: &[Strided], out: &mut [f32]) {
    match op {
        MapOp::Copy => apply(operands, out, |[x]| x),
        MapOp::Neg => apply(operands, out, |[x]| -x),
        MapOp::Exp => apply(operands, out, |[x]| x.exp()),
        MapOp::Log => apply(operands, out, |[x]| x.ln()),
        // Not `max`, which would turn NaN into zero.
        MapOp::Relu => apply(operands, out, |[x]| if x < 0.0 { 0.0 } else { x }),
        MapOp::Sigmoid => apply(operands, out, |[x]| 1.0 / (1.0 + (-x).exp())),
        MapOp::Add => apply(operands, out, |[a, b]| a + b),
        MapOp::Sub => apply(operands, out, |[a, b]| a - b),
        MapOp::Mul => apply(operands, out, |[a, b]| a * b),
        MapOp::Div => apply(operands, out, |[a, b]| a / b),
        MapOp::Gate => apply(operands, out, |[grad, x]| if x <= 0.0 { 0.0 } else { grad }),
    }
}

/// Runs `f` along the innermost axis that is left once the layouts are merged.
fn apply<const N: usize>(operands: &[Strided], out: &mut [f32], f: impl Fn([f32; N]) -> f32) {
    let layouts = Layout::coalesce(&operands.iter().map(|x| x.layout).collect::<Vec<_>>());
    let outer = layouts[0].rank().saturating_sub(1);
    let length = layouts[0].shape.last().copied().unwrap_or(1);
    let steps: [usize; N] =
        std::array::from_fn(|i| layouts[i].strides.last().copied().unwrap_or(0));
    let mut rows: [_; N] = std::array::from_fn(|i| starts(&layouts[i], outer));
    for row in out.chunks_exact_mut(length) {
        let sources: [&[f32]; N] =
            std::array::from_fn(|i| &operands[i].data[rows[i].next().expect("one start a row")..]);
        for (at, element) in row.iter_mut().enumerate() {
            *element = f(std::array::from_fn(|i| sources[i][at * steps[i]]));
        }
    }
}
