//! Views and copies.

use twinsor_protocol::element_count;

use crate::backend::MapOp;
use crate::{Error, Layout, Result, Tensor};

impl Tensor {
    /// The same elements in another shape, where one size may be -1 for "whatever is left".
    pub fn reshape(&self, sizes: &[i64]) -> Result<Tensor> {
        let invalid = || {
            Error::invalid("reshape", format!("shape {:?} cannot become {sizes:?}", self.shape()))
        };
        let open = sizes.iter().position(|&size| size == -1);
        let size =
            |(at, &size): (usize, &i64)| if open == Some(at) { Ok(1) } else { size.try_into() };
        let shape: std::result::Result<Vec<usize>, _> =
            sizes.iter().enumerate().map(size).collect();
        let mut shape = shape.map_err(|_| invalid())?;
        let count = self.layout.count();
        if let Some(open) = open {
            let known = element_count(&shape).ok_or_else(invalid)?;
            shape[open] = count.checked_div(known).ok_or_else(invalid)?;
        }
        if element_count(&shape) != Some(count) {
            return Err(invalid());
        }
        self.reshape_to(&shape)
    }

    /// [`Self::reshape`] for a shape that is known to fit.
    pub(super) fn reshape_to(&self, shape: &[usize]) -> Result<Tensor> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        let dense = self.detach().contiguous()?;
        let before = self.shape().to_vec();
        let view = dense.with_layout(Layout::contiguous(shape, dense.layout.offset));
        Ok(view.with_gradient(&[self], move |grad, _| grad.reshape_to(&before)))
    }

    /// This tensor if it is row-major already, else a row-major copy.
    pub(crate) fn contiguous(&self) -> Result<Tensor> {
        if self.layout.is_contiguous() {
            return Ok(self.clone());
        }
        self.unary("contiguous", MapOp::Copy, |grad, _, _| Ok(grad.clone()))
    }

    /// A view that repeats this tensor to `shape`.
    pub(crate) fn expand(&self, shape: &[usize]) -> Result<Tensor> {
        let before = self.shape().to_vec();
        let layout = self.layout.broadcast_to(shape).ok_or_else(|| {
            Error::invalid("expand", format!("shape {before:?} does not broadcast to {shape:?}"))
        })?;
        Ok(self.with_layout(layout).with_gradient(&[self], move |grad, _| grad.sum_to(&before)))
    }

    /// A view with the last two axes swapped.
    pub(super) fn transpose_matrices(&self) -> Tensor {
        let rank = self.layout.rank();
        let view =
            self.with_layout(self.layout.select_axes((0..rank - 2).chain([rank - 1, rank - 2])));
        view.with_gradient(&[self], |grad, _| Ok(grad.transpose_matrices()))
    }
}
