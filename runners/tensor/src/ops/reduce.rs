//! Reductions along axes.

use crate::backend::ReduceOp;
use crate::layout::resolve_axis;
use crate::{Error, Layout, Result, Tensor};

impl Tensor {
    /// The sum along `dims`, or of everything if there are none.
    pub fn sum(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        self.sum_axes("sum", &self.resolve_axes("sum", dims)?, keepdim)
    }

    /// The mean along `dims`, or of everything if there are none.
    pub fn mean(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        let axes = self.resolve_axes("mean", dims)?;
        let count: usize = axes.iter().filter_map(|&axis| self.shape().get(axis)).product();
        self.sum_axes("mean", &axes, keepdim)?.div(&self.scalar(count as f64)?)
    }

    fn sum_axes(&self, name: &'static str, axes: &[usize], keepdim: bool) -> Result<Tensor> {
        let shape = self.shape().to_vec();
        let kept = self.fold(name, ReduceOp::Sum, axes)?;
        let kept = kept.with_gradient(&[self], move |grad, _| grad.expand(&shape));
        if keepdim {
            return Ok(kept);
        }
        let remaining = (0..self.layout.rank()).filter(|axis| !axes.contains(axis));
        kept.reshape_to(&self.layout.select_axes(remaining).shape)
    }

    /// Sums over the axes along which `shape` was broadcast to this tensor's shape.
    pub(super) fn sum_to(&self, shape: &[usize]) -> Result<Tensor> {
        let added = self.layout.rank() - shape.len();
        let own = |axis: usize| axis.checked_sub(added).map_or(1, |own| shape[own]);
        let axes: Vec<_> = (0..self.layout.rank()).filter(|&a| own(a) != self.shape()[a]).collect();
        if axes.is_empty() {
            return self.reshape_to(shape);
        }
        self.sum_axes("sum", &axes, true)?.reshape_to(shape)
    }

    /// The reduce primitive, outside the graph. Each of `axes` is left with length one.
    pub(super) fn fold(&self, name: &'static str, op: ReduceOp, axes: &[usize]) -> Result<Tensor> {
        let (folded, kept): (Vec<_>, Vec<_>) =
            (0..self.layout.rank()).partition(|axis| axes.contains(axis));
        let shape = self.layout.select_axes(kept.iter().copied()).shape;
        let x = self.with_layout(self.layout.select_axes(kept.into_iter().chain(folded.clone())));
        let out = Tensor::compute(name, &[self], &shape, |backend, out| {
            backend.reduce(op, x.view(), out)
        })?;
        let mut shape = self.shape().to_vec();
        folded.into_iter().for_each(|axis| shape[axis] = 1);
        Ok(out.with_layout(Layout::contiguous(&shape, out.layout.offset)))
    }

    fn resolve_axes(&self, op: &'static str, dims: &[i64]) -> Result<Vec<usize>> {
        if dims.is_empty() {
            return Ok((0..self.layout.rank()).collect());
        }
        let mut axes = Vec::new();
        for &dim in dims {
            let axis = resolve_axis(op, dim, self.shape())?;
            if axes.contains(&axis) {
                return Err(Error::invalid(op, format!("axis {axis} appears twice in {dims:?}")));
            }
            axes.push(axis);
        }
        Ok(axes)
    }
}
