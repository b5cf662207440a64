//! Views that are given by their strides, and copies in which a view is replaced.

use crate::error::{ensure, refuse};
use crate::layout::{resolve_axes, resolve_shape};
use crate::{DType, Layout, Result, Tensor};

impl Tensor {
    /// Drops two axes, and puts their diagonal last. A positive `offset` is above the main one.
    pub fn diagonal(&self, offset: i64, first: i64, second: i64) -> Result<Tensor> {
        let [row, column] = *resolve_axes("diagonal", &[first, second], self.shape())? else {
            refuse!("diagonal", "{self:?} holds no matrices");
        };
        let skipped = [offset.min(0), offset.max(0)].map(|by| by.unsigned_abs() as usize);
        let left = |axis: usize, skipped: usize| self.shape()[axis].saturating_sub(skipped);
        let length = left(row, skipped[0]).min(left(column, skipped[1]));
        Ok(self.cut("diagonal", move |whole| {
            let square = whole.narrow(row, skipped[0] * length.min(1), length);
            let square = square.narrow(column, skipped[1] * length.min(1), length);
            let mut line =
                square.select_axes((0..whole.rank()).filter(|&a| a != row && a != column));
            line.shape.push(length);
            line.strides.push(whole.strides[row] + whole.strides[column]);
            line
        }))
    }

    /// Where the first element lies, counted from the start of the storage.
    pub fn storage_offset(&self) -> usize {
        self.layout.offset - self.storage.start / self.dtype().size()
    }

    /// The whole storage as a vector, outside the graph.
    fn stored(&self) -> Tensor {
        let size = self.dtype().size();
        self.with_layout(Layout::contiguous(
            &[self.storage.bytes / size],
            self.storage.start / size,
        ))
    }

    /// Any view of this tensor's storage. By default it starts where this tensor does.
    pub fn as_strided(
        &self,
        sizes: &[i64],
        strides: &[i64],
        offset: Option<i64>,
    ) -> Result<Tensor> {
        const OP: &str = "as_strided";
        let mut view = strided_layout(OP, sizes, strides)?;
        let Ok(start) = offset.map_or(Ok(self.storage_offset()), usize::try_from) else {
            refuse!(OP, "the offset {offset:?} is negative");
        };
        let (stored, own) = (self.stored(), self.detach());
        let length = stored.count();
        view.offset = start.min(length);
        let fits = view.end().is_some_and(|end| end <= length);
        ensure!(fits, OP, "{sizes:?} by {strides:?} from {start} does not fit {length} elements");
        view.offset += stored.layout.offset;
        let y = self.with_layout(view);
        let result = y.detach();
        // Elements of this tensor that are one in the storage share its gradient.
        Ok(y.with_gradient(&[self], move |grad, _| {
            let (from, to) = (result.storage_positions()?, own.storage_positions()?);
            let sums = grad.reshape_to(from.shape())?.spread(OP, 0, &from, length)?;
            let sharers = to.full_like(1)?.spread(OP, 0, &to, length)?;
            sums.div(sharers)?.take(OP, 0, &to, 0.into())?.reshape_to(own.shape())
        }))
    }

    /// Where each element lies in the storage, as a vector.
    fn storage_positions(&self) -> Result<Tensor> {
        let all = Tensor::positions(self.device(), self.stored().count())?;
        let offset = all.layout.offset + self.storage_offset();
        all.with_layout(Layout { offset, ..Layout::clone(&self.layout) })
            .reshape_to(&[self.count()])
    }

    /// A tensor with these strides, whose elements are yet to be written. They start as zeros.
    pub fn zeros_strided(
        device: &crate::Device,
        sizes: &[i64],
        strides: &[i64],
        dtype: DType,
    ) -> Result<Tensor> {
        const OP: &str = "empty_strided";
        let Some(length) = strided_layout(OP, sizes, strides)?.end() else {
            refuse!(OP, "{sizes:?} by {strides:?} is too large");
        };
        Tensor::full(device, &[length], 0, dtype)?.as_strided(sizes, strides, None)
    }

    /// PyTorch's `resize_`: the storage from the first element on, as a contiguous tensor. If that is
    /// too short, the result is a copy that ends in zeros.
    pub fn resize(&self, sizes: &[i64]) -> Result<Tensor> {
        let shape = resolve_shape("resize_", sizes)?;
        if shape == self.shape() {
            return Ok(self.clone());
        }
        ensure!(!self.requires_grad(), "resize_", "{self:?} needs a gradient");
        let (stored, count) = (self.stored(), shape.iter().product::<usize>());
        let rest = stored.slice(0, Some(self.storage_offset() as i64), None, 1)?;
        match count <= rest.count() {
            true => rest.part(0, 0, count),
            false => rest.rearranged("resize_", 0, count, 0.into(), |at| at as i64)?,
        }
        .reshape_to(&shape)
    }

    /// A copy in which `source` replaces the view that `part` takes, as in `slice_scatter`.
    pub fn replace_part(
        &self,
        op: &'static str,
        source: &Tensor,
        part: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let y = self.copied(op, self.dtype())?;
        let target = part(&y)?;
        let fits = target.shape() == source.shape();
        ensure!(fits, op, "{source:?} does not have the shape of the part {target:?}");
        target.assign(op, source)?;
        Ok(y.with_gradient(&[self, source], move |grad, position| {
            if position == 1 {
                return part(grad);
            }
            let rest = grad.copied(op, grad.dtype())?;
            part(&rest)?.assign(op, 0)?;
            Ok(rest)
        }))
    }
}

fn strided_layout(op: &'static str, sizes: &[i64], strides: &[i64]) -> Result<Layout> {
    let fits = strides.len() == sizes.len() && strides.iter().all(|&stride| stride >= 0);
    ensure!(fits, op, "the strides {strides:?} are negative, or do not match the sizes {sizes:?}");
    let strides = strides.iter().map(|&stride| stride as usize).collect();
    Ok(Layout { shape: resolve_shape(op, sizes)?, strides, offset: 0 })
}
