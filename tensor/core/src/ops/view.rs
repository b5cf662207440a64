//! Ops that give another view of the same storage.

use twinsor_protocol::element_count;

use crate::error::{ensure, refuse};
use crate::layout::{resolve_axes, resolve_axis, resolve_shape};
use crate::{Layout, Result, Tensor};

impl Tensor {
    /// The elements in another shape, copied only if no view has it. One size may be -1.
    pub fn reshape(&self, sizes: &[i64]) -> Result<Tensor> {
        self.reshape_to(&self.infer_shape("reshape", sizes)?)
    }

    /// [`Self::reshape`], but never a copy.
    pub fn view(&self, sizes: &[i64]) -> Result<Tensor> {
        let (shape, strides) = (self.infer_shape("view", sizes)?, &self.layout.strides);
        let possible = self.layout.reshape(&shape).is_some();
        ensure!(
            possible,
            "view",
            "{self:?} with strides {strides:?} has no view of shape {shape:?}"
        );
        self.reshape_to(&shape)
    }

    fn infer_shape(&self, op: &'static str, sizes: &[i64]) -> Result<Vec<usize>> {
        let (free, mut filled) = (sizes.iter().position(|&size| size == -1), sizes.to_vec());
        if let Some(free) = free {
            filled[free] = 1;
            let known = resolve_shape(op, &filled).map_or(0, |shape| shape.iter().product());
            filled[free] = self.count().checked_div(known).map_or(-1, |size| size as i64);
        }
        match resolve_shape(op, &filled) {
            Ok(shape) if element_count(&shape) == Some(self.count()) => Ok(shape),
            _ => refuse!(op, "shape {:?} cannot become {sizes:?}", self.shape()),
        }
    }

    /// `shape` must have as many elements as this tensor.
    pub(crate) fn reshape_to(&self, shape: &[usize]) -> Result<Tensor> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        let Some(layout) = self.layout.reshape(shape) else {
            return self.duplicate()?.reshape_to(shape);
        };
        let original = self.shape().to_vec();
        Ok(self.viewed(layout, move |grad| grad.reshape_to(&original)))
    }

    /// A view, with the way from its gradient to this tensor's. Its values play no part in that.
    fn viewed(
        &self,
        layout: Layout,
        rule: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Tensor {
        self.with_layout(layout).with_gradient(&[self], move |grad, _| rule(grad))
    }

    pub(super) fn at_least_1d(&self) -> Result<Tensor> {
        if self.rank() == 0 { self.reshape_to(&[1]) } else { Ok(self.clone()) }
    }

    /// Drops `axes`, which have length one.
    pub(super) fn without_axes(&self, axes: &[usize]) -> Result<Tensor> {
        let others = (0..self.rank()).filter(|axis| !axes.contains(axis));
        self.reshape_to(&self.layout.select_axes(others).shape)
    }

    /// This vector along `axis` of `shape`, repeated along the others, and outside the graph.
    pub(super) fn laid_along(&self, axis: usize, shape: &[usize]) -> Tensor {
        let (mut shape, mut strides) = (shape.to_vec(), vec![0; shape.len()]);
        (shape[axis], strides[axis]) = (self.shape()[0], self.layout.strides[0]);
        self.with_layout(Layout { shape, strides, offset: self.layout.offset })
    }

    /// Merges the axes from `first` to `last`.
    pub fn flatten(&self, first: i64, last: i64) -> Result<Tensor> {
        let [from, to] = [first, last].map(|dim| resolve_axis("flatten", dim, self.shape()));
        let (from, to, x) = (from?, to?, self.at_least_1d()?);
        ensure!(from <= to, "flatten", "dim {first} comes after dim {last} in {self:?}");
        let (shape, merged) = (x.shape(), x.shape()[from..=to].iter().product());
        x.reshape_to(&[&shape[..from], &[merged], &shape[to + 1..]].concat())
    }

    /// Drops those of `dims`, or of all axes, that have length one.
    pub fn squeeze(&self, dims: Option<&[i64]>) -> Result<Tensor> {
        let mut axes = match dims {
            Some(dims) => resolve_axes("squeeze", dims, self.shape())?,
            None => (0..self.rank()).collect(),
        };
        axes.retain(|&axis| self.shape()[axis] == 1);
        self.without_axes(&axes)
    }

    pub fn unsqueeze(&self, dim: i64) -> Result<Tensor> {
        let (mut shape, places) = (self.shape().to_vec(), self.rank() as i64 + 1);
        ensure!((-places..places).contains(&dim), "unsqueeze", "{self:?} has no place {dim}");
        shape.insert(dim.rem_euclid(places) as usize, 1);
        self.reshape_to(&shape)
    }

    pub fn permute(&self, dims: &[i64]) -> Result<Tensor> {
        ensure!(
            dims.len() == self.rank(),
            "permute",
            "{dims:?} is no order of the axes of {self:?}"
        );
        Ok(self.permute_axes(&resolve_axes("permute", dims, self.shape())?))
    }

    pub(super) fn permute_axes(&self, order: &[usize]) -> Tensor {
        let (layout, order) = (self.layout.select_axes(order.iter().copied()), order.to_vec());
        self.viewed(layout, move |grad| Ok(grad.unpermute_axes(&order)))
    }

    /// Undoes [`Self::permute_axes`].
    pub(super) fn unpermute_axes(&self, order: &[usize]) -> Tensor {
        let mut inverse = order.to_vec();
        order.iter().enumerate().for_each(|(new, &old)| inverse[old] = new);
        self.permute_axes(&inverse)
    }

    pub fn transpose(&self, first: i64, second: i64) -> Result<Tensor> {
        let [a, b] = [first, second].map(|dim| resolve_axis("transpose", dim, self.shape()));
        let (a, b) = (a?, b?);
        let swap = |axis| {
            if axis == a {
                b
            } else if axis == b {
                a
            } else {
                axis
            }
        };
        Ok(self.permute_axes(&(0..self.rank()).map(swap).collect::<Vec<_>>()))
    }

    /// The transpose of a matrix. A vector or a 0-d tensor stays as it is.
    pub fn t(&self) -> Result<Tensor> {
        ensure!(self.rank() <= 2, "t", "{self:?} has more than two axes");
        self.transpose(0, -1)
    }

    /// Repeats axes of length one, and new leading ones. A size of -1 keeps an axis.
    pub fn expand(&self, sizes: &[i64]) -> Result<Tensor> {
        let mut sizes = sizes.to_vec();
        for (size, &own) in sizes.iter_mut().rev().zip(self.shape().iter().rev()) {
            *size = if *size == -1 { own as i64 } else { *size };
        }
        self.expand_to(&resolve_shape("expand", &sizes)?)
    }

    /// A view that is broadcast to `shape`.
    pub fn expand_to(&self, shape: &[usize]) -> Result<Tensor> {
        match self.layout.broadcast_to(shape).filter(|_| element_count(shape).is_some()) {
            Some(_) if shape == self.shape() => Ok(self.clone()),
            Some(layout) => Ok(self.viewed(layout, |grad| Ok(grad.clone()))),
            None => refuse!("expand", "shape {:?} does not broadcast to {shape:?}", self.shape()),
        }
    }

    /// The axis that `dim` names and its length, for ops that a 0-d tensor does not have.
    pub(super) fn real_axis(&self, op: &'static str, dim: i64) -> Result<(usize, i64)> {
        ensure!(self.rank() > 0, op, "{self:?} has no axes");
        let axis = resolve_axis(op, dim, self.shape())?;
        Ok((axis, self.shape()[axis] as i64))
    }

    /// `count` elements along `axis` from `start`, which must all exist.
    pub(super) fn part(&self, axis: usize, start: usize, count: usize) -> Tensor {
        self.stepped(axis, start, count, 1)
    }

    fn stepped(&self, axis: usize, start: usize, count: usize, step: usize) -> Tensor {
        if count == self.shape()[axis] {
            return self.clone();
        }
        self.cut("slice", move |whole| {
            let mut part = whole.narrow(axis, start, count);
            part.strides[axis] *= if count > 1 { step } else { 1 };
            part
        })
    }

    /// The view of some elements, each at most once, that `part` takes from any layout of this shape.
    pub(super) fn cut(
        &self,
        op: &'static str,
        part: impl Fn(&Layout) -> Layout + Send + Sync + 'static,
    ) -> Tensor {
        let shape = self.shape().to_vec();
        self.viewed(part(&self.layout), move |grad| {
            let whole = Tensor::full(grad.device(), &shape, 0, grad.dtype())?;
            whole.with_layout(part(&whole.layout)).assign(op, grad)?;
            Ok(whole)
        })
    }

    /// Python's `start:end:step` along `dim`, for a positive step.
    pub fn slice(
        &self,
        dim: i64,
        start: Option<i64>,
        end: Option<i64>,
        step: i64,
    ) -> Result<Tensor> {
        let (axis, length) = self.real_axis("slice", dim)?;
        ensure!(step > 0, "slice", "the step {step} through {self:?} is not positive");
        let bound = |at: i64| (if at < 0 { at + length } else { at }).clamp(0, length) as usize;
        let (start, end) = (bound(start.unwrap_or(0)), bound(end.unwrap_or(length)));
        let count = end.saturating_sub(start).div_ceil(step as usize);
        Ok(self.stepped(axis, start, count, step as usize))
    }

    pub fn narrow(&self, dim: i64, start: i64, count: i64) -> Result<Tensor> {
        let (axis, length) = self.real_axis("narrow", dim)?;
        let first = if start < 0 { start + length } else { start };
        let fits = first >= 0 && (0..=length - first).contains(&count);
        ensure!(fits, "narrow", "dim {dim} of {self:?} has no {count} elements from {start}");
        Ok(self.part(axis, first as usize, count as usize))
    }

    pub fn select(&self, dim: i64, index: i64) -> Result<Tensor> {
        let (axis, length) = self.real_axis("select", dim)?;
        let exists = (-length..length).contains(&index);
        ensure!(exists, "select", "index {index} is out of range for dim {dim} of {self:?}");
        self.part(axis, index.rem_euclid(length) as usize, 1).without_axes(&[axis])
    }

    /// Pieces of `size` along `dim`, the last of which may be shorter.
    pub fn split(&self, size: i64, dim: i64) -> Result<Vec<Tensor>> {
        let (axis, length) = self.real_axis("split", dim)?;
        ensure!(size > 0 || (size, length) == (0, 0), "split", "{self:?} has no pieces of {size}");
        let starts = (0..length.max(1)).step_by(size.max(1) as usize);
        Ok(starts.map(|at| self.part(axis, at as usize, size.min(length - at) as usize)).collect())
    }

    pub fn split_with_sizes(&self, sizes: &[i64], dim: i64) -> Result<Vec<Tensor>> {
        let (axis, length) = self.real_axis("split", dim)?;
        let total =
            sizes.iter().try_fold(0i64, |sum, &size| sum.checked_add(size).filter(|_| size >= 0));
        ensure!(total == Some(length), "split", "{sizes:?} do not make up dim {dim} of {self:?}");
        let mut end = 0;
        let piece = |&size: &i64| {
            end += size as usize;
            self.part(axis, end - size as usize, size as usize)
        };
        Ok(sizes.iter().map(piece).collect())
    }

    /// At most `chunks` pieces along `dim`.
    pub fn chunk(&self, chunks: i64, dim: i64) -> Result<Vec<Tensor>> {
        let (_, length) = self.real_axis("chunk", dim)?;
        ensure!(chunks > 0, "chunk", "{self:?} cannot be cut into {chunks} pieces");
        match length {
            0 => Ok((0..chunks).map(|_| self.clone()).collect()),
            _ => self.split((length - 1) / chunks + 1, dim),
        }
    }

    pub fn unbind(&self, dim: i64) -> Result<Vec<Tensor>> {
        (0..self.real_axis("unbind", dim)?.1).map(|index| self.select(dim, index)).collect()
    }
}
