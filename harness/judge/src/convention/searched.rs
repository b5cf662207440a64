//! The rows that `argmax` and its kin have searched, to see what an index points at.

use twinsor_core::element::count;
use twinsor_protocol::{Arg, Tensor};

use super::{Output, is_listed};
use crate::element::value;
use crate::trial::Trial;

pub struct Searched {
    input: Tensor,
    /// That of a row, and how far its elements are apart.
    length: usize,
    stride: usize,
}

impl Searched {
    /// The one behind the output's element at this position.
    pub fn row(&self, at: usize) -> Vec<f64> {
        let start = at / self.stride * self.length * self.stride + at % self.stride;
        (0..self.length).map(|index| value(&self.input, start + index * self.stride)).collect()
    }
}

pub fn picked(row: &[f64], index: f64) -> Option<f64> {
    row.get(index as usize).copied().filter(|_| index >= 0.0)
}

impl Trial<'_> {
    /// If `output` has the indices of the extremes of an input of floats, which nothing writes to.
    pub(super) fn searched(&self, output: &Output) -> Option<Searched> {
        let step = &self.program.steps[self.program.step_of(output.name)?];
        let is_index = step.results.last()? == output.name && !output.dtype().is_float();
        let is_plain = self.program.steps.iter().all(|step| step.mutates.is_empty());
        let input = self.program.input(step.tensor("self").ok()?)?;
        if !(is_index
            && is_plain
            && input.dtype.is_float()
            && is_listed(&step.op, "argmax argmin max min"))
        {
            return None;
        }
        let (length, stride) = match step.args.get("dim") {
            Some(&Arg::Int(dim)) => {
                let axis = dim.checked_rem_euclid(input.shape.len() as i64)? as usize;
                (input.shape[axis], input.shape[axis + 1..].iter().product())
            }
            _ => (count(&input), 1),
        };
        Some(Searched { input, length, stride })
    }
}
