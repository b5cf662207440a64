//! The statistics that ATen's native norms return, and the gradients that are worked out from them.

use super::floats;
use crate::error::ensure;
use crate::{Result, Tensor};

impl Tensor {
    /// The mean and `1 / sqrt(variance + eps)` of each row of this matrix, as columns in the working
    /// dtype. As in PyTorch, the mean of no elements is zero.
    pub fn row_moments(&self, eps: f64) -> Result<[Tensor; 2]> {
        ensure!(self.rank() == 2, "moments", "{self:?} is not a matrix");
        let mean =
            if self.count() == 0 { self.wide()?.sum(&[1], true)? } else { self.average(&[1])? };
        Ok([mean, self.variance(&[1], 0.0)?.add(eps)?.rsqrt()?])
    }

    /// The gradients of a norm's input, weight and bias, from `grad` and the [`Self::row_moments`]
    /// of this tensor cut into rows. The weight and the bias have `shape`, which broadcasts to this
    /// tensor's. All three are in the working dtype.
    pub fn norm_backward(
        &self,
        grad: &Tensor,
        [mean, rstd]: [&Tensor; 2],
        weight: Option<&Tensor>,
        shape: &[usize],
    ) -> Result<[Tensor; 3]> {
        const OP: &str = "norm_backward";
        floats(OP, [self, grad])?;
        let rows = [mean.count(), self.count() / mean.count().max(1)];
        let fits = grad.shape() == self.shape()
            && rstd.count() == rows[0]
            && rows[0] * rows[1] == self.count()
            && crate::Layout::contiguous(shape, 0).broadcast_to(self.shape()).is_some()
            && weight.is_none_or(|weight| weight.count() == shape.iter().product::<usize>());
        ensure!(fits, OP, "{grad:?}, {mean:?}, {rstd:?} and {weight:?} do not all fit {self:?}");
        let (x, grad) = (self.wide()?.reshape_to(&rows)?, grad.wide()?);
        // The statistics are given, but for second derivatives they are still those of the input.
        let column = |given: &Tensor| given.detach().to(x.dtype())?.reshape_to(&[rows[0], 1]);
        let mean = column(mean)?
            .with_gradient(&[&x], move |grad, _| grad.div(rows[1] as f64)?.expand_to(&rows));
        let centred = x.sub(mean)?;
        let rstd = column(rstd)?.derived_from(&centred, move |grad, centred, rstd| {
            grad.mul(rstd.pow(3)?)?.div(-(rows[1] as f64))?.mul(centred)
        });
        let unit = centred.mul(&rstd)?;
        let scaled =
            weight.map_or(Ok(grad.clone()), |weight| grad.mul(weight.reshape_to(shape)?))?;
        let scaled = scaled.reshape_to(&rows)?;
        let along = unit.mul(scaled.mul(&unit)?.average(&[1])?)?;
        Ok([
            scaled.centred(&[1])?.sub(along)?.mul(rstd)?.reshape_to(self.shape())?,
            grad.mul(unit.reshape_to(self.shape())?)?.sum_to(shape)?,
            grad.sum_to(shape)?.duplicate()?,
        ])
    }
}
