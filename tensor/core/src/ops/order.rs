//! Ops that find elements by their order. NaN is the largest, and of equals the first is found.

use crate::backend::ReduceOp;
use crate::error::ensure;
use crate::layout::resolve_axis;
use crate::{DType, Result, Tensor};

/// Positions take 8 bytes for each element, so those of a long axis are made in parts.
const LOCATED_AT_ONCE: usize = 1 << 20;

impl Tensor {
    /// The position of the largest element along `dim`, or among all in row-major order.
    pub fn argmax(&self, dim: Option<i64>, keepdim: bool) -> Result<Tensor> {
        self.arg_extreme("argmax", ReduceOp::Max, dim, keepdim)
    }

    pub fn argmin(&self, dim: Option<i64>, keepdim: bool) -> Result<Tensor> {
        self.arg_extreme("argmin", ReduceOp::Min, dim, keepdim)
    }

    fn arg_extreme(
        &self,
        name: &'static str,
        op: ReduceOp,
        dim: Option<i64>,
        keepdim: bool,
    ) -> Result<Tensor> {
        super::not_bool(name, self.dtype())?;
        self.reduced(name, (dim.as_slice(), keepdim), |axes| match (dim, axes) {
            (Some(_), &[axis]) => self.locate(name, op, axis),
            _ => {
                let flat = self.detach().reshape_to(&[self.count()])?;
                flat.locate(name, op, 0)?.reshape_to(&vec![1; self.rank()])
            }
        })
    }

    /// Where the first extreme or NaN lies along `axis`, which is left with length one.
    pub(super) fn locate(&self, name: &'static str, op: ReduceOp, axis: usize) -> Result<Tensor> {
        let mut found = self.eq(self.fold(name, op, &[axis], self.dtype())?)?;
        if self.dtype().is_float() {
            found = found.logical_or(self.isnan()?)?;
        }
        let length = self.shape()[axis];
        let first_from = |start: usize| {
            let part = found.part(axis, start, LOCATED_AT_ONCE.min(length - start));
            let candidates = part.choose(part.positions_along(axis)?, (length - start) as i64)?;
            candidates.fold(name, ReduceOp::Min, &[axis], DType::I64)
        };
        let mut later = (LOCATED_AT_ONCE..length).step_by(LOCATED_AT_ONCE);
        later.try_fold(first_from(0)?, |first, start| {
            first.minimum(first_from(start)?.add(start as i64)?)
        })
    }

    /// Each element's position along `axis`, in this tensor's shape.
    pub(super) fn positions_along(&self, axis: usize) -> Result<Tensor> {
        Ok(Tensor::positions(self.device(), self.shape()[axis])?.laid_along(axis, self.shape()))
    }

    /// The largest elements along `dim`, and their positions.
    pub fn max_along(&self, dim: i64, keepdim: bool) -> Result<(Tensor, Tensor)> {
        self.one_along("max", dim, keepdim, |x, axis| x.locate("max", ReduceOp::Max, axis))
    }

    pub fn min_along(&self, dim: i64, keepdim: bool) -> Result<(Tensor, Tensor)> {
        self.one_along("min", dim, keepdim, |x, axis| x.locate("min", ReduceOp::Min, axis))
    }

    /// The lower medians along `dim`, or the first NaN, and their positions.
    pub fn median_along(&self, dim: i64, keepdim: bool) -> Result<(Tensor, Tensor)> {
        super::not_bool("median", self.dtype())?;
        self.one_along("median", dim, keepdim, |x, axis| {
            let last = x.locate("median", ReduceOp::Max, axis)?;
            let middle = x.order("median", axis, false)?.part(axis, (x.shape()[axis] - 1) / 2, 1);
            x.take("median", axis, &last, 0.into())?.isnan()?.choose(last, middle)
        })
    }

    /// The lower median of all elements; NaN if there are none.
    pub fn median(&self) -> Result<Tensor> {
        let y = match self.count() {
            0 => self.tensor_from(&f64::NAN.into(), self.dtype())?,
            count => self.detach().reshape_to(&[count])?.median_along(0, false)?.0,
        };
        Ok(y.found_in(self))
    }

    fn one_along(
        &self,
        name: &'static str,
        dim: i64,
        keepdim: bool,
        find: impl FnOnce(&Tensor, usize) -> Result<Tensor>,
    ) -> Result<(Tensor, Tensor)> {
        let (values, indices) = self.found_along(name, dim, find)?;
        let axes = [resolve_axis(name, dim, self.shape())?];
        let axes = if keepdim { &[][..] } else { &axes };
        Ok((values.without_axes(axes)?, indices.without_axes(axes)?))
    }

    /// The elements at the positions that `find` gives along an axis, and those positions.
    fn found_along(
        &self,
        name: &'static str,
        dim: i64,
        find: impl FnOnce(&Tensor, usize) -> Result<Tensor>,
    ) -> Result<(Tensor, Tensor)> {
        let (axis, x) = (resolve_axis(name, dim, self.shape())?, self.at_least_1d()?);
        let indices = find(&x.detach(), axis)?;
        let values = x.pick(name, axis, &indices, 0.into())?;
        match self.rank() {
            0 if values.count() == 1 => Ok((values.reshape_to(&[])?, indices.reshape_to(&[])?)),
            _ => Ok((values, indices)),
        }
    }

    /// A stable sort: the values, and where they came from.
    pub fn sort(&self, dim: i64, descending: bool) -> Result<(Tensor, Tensor)> {
        self.found_along("sort", dim, |x, axis| x.order("sort", axis, descending))
    }

    /// The `k` largest or smallest elements along `dim` in order, and their positions.
    pub fn topk(&self, k: i64, dim: i64, largest: bool) -> Result<(Tensor, Tensor)> {
        super::not_bool("topk", self.dtype())?;
        self.found_along("topk", dim, |x, axis| {
            let fits = (0..=x.shape()[axis] as i64).contains(&k);
            ensure!(fits, "topk", "{self:?} has no {k} elements along dim {dim}");
            x.order("topk", axis, largest)?.part(axis, 0, k as usize).contiguous()
        })
    }
}
