//! Reduction loops.

use super::{Strided, starts};
use crate::Layout;
use crate::backend::ReduceOp;

pub(super) fn reduce(op: ReduceOp, x: Strided, kept: usize, out: &mut [f32]) {
    let mut row = Layout::coalesce(&[&x.layout.select_axes(kept..x.layout.rank())]).remove(0);
    for (element, start) in out.iter_mut().zip(starts(x.layout, kept)) {
        row.offset = start;
        let values = starts(&row, row.rank()).map(|at| x.data[at]);
        *element = match op {
            // In f64 the error of adding in order stays below f32's rounding at any length.
            ReduceOp::Sum => values.fold(0.0, |sum, value| sum + f64::from(value)) as f32,
            ReduceOp::Max => values.fold(f32::NEG_INFINITY, |largest, value| {
                if value > largest || value.is_nan() { value } else { largest }
            }),
        };
    }
}
