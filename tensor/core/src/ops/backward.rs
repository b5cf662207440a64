//! ATen's backward ops of pools, convolutions and embeddings, from the gradients of those.

use super::Window;
use crate::error::{ensure, named};
use crate::layout::resolve_shape;
use crate::{Result, Tensor};

/// A linear function of one tensor.
type Linear<'a> = dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'a;

/// The gradient that `grad` gives an operand of `shape` through `function`, outside the graph.
fn pulled_back(
    op: &'static str,
    grad: &Tensor,
    shape: &[usize],
    function: &Linear,
) -> Result<Tensor> {
    let operand = Tensor::full(grad.device(), shape, 0, grad.dtype())?.requiring_grad();
    let y = named(op, || function(&operand))?;
    ensure!(y.shape() == grad.shape(), op, "{grad:?} cannot be the gradient of {y:?}");
    y.backward_with(grad)?;
    operand.grad().map_or_else(|| operand.full_like(0), Ok)
}

/// The arguments of a convolution in either direction, but for its tensors.
#[derive(Clone, Debug)]
pub struct Convolving {
    pub window: Window,
    pub groups: i64,
    /// Present if it is transposed.
    pub output_padding: Option<Vec<i64>>,
}

impl Convolving {
    pub fn apply(&self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        match &self.output_padding {
            Some(extra) => x.conv_transpose(weight, bias, &self.window, extra, self.groups),
            None => x.conv(weight, bias, &self.window, self.groups),
        }
    }

    /// The gradient of the input, for `position` 0, or of the weight, from that of the result.
    pub fn backward(
        &self,
        grad: &Tensor,
        operands: [&Tensor; 2],
        position: usize,
    ) -> Result<Tensor> {
        const OP: &str = "convolution_backward";
        super::floats(OP, operands.into_iter().chain([grad]))?;
        let (this, seed) = (self.clone(), grad.detach());
        let (shape, other) = (operands[position].shape(), operands[1 - position].detach());
        let arranged = move |own, other| if position == 0 { [own, other] } else { [other, own] };
        let y = pulled_back(OP, grad, shape, &|own| {
            let [x, weight] = arranged(own.clone(), other.clone());
            self.apply(&x, &weight, None)
        })?;
        // It is linear in `grad` and in the other operand, as a convolution is in both of its own.
        Ok(y.with_gradient(&[grad, operands[1 - position]], move |own, at| {
            let [x, weight] = arranged(own.clone(), other.wide()?);
            match at {
                0 => this.apply(&x, &weight, None),
                _ => this.backward(&seed.wide()?, [&x, &weight], 1 - position),
            }
        }))
    }
}

impl Tensor {
    /// The gradient that `grad` gives this tensor through `function`, which must be linear, as an
    /// average pool is.
    pub fn linear_backward(
        &self,
        op: &'static str,
        grad: &Tensor,
        function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        super::floats(op, [self, grad])?;
        let y = pulled_back(op, grad, self.shape(), &function)?;
        Ok(y.with_gradient(&[grad], move |grad, _| function(grad)))
    }

    /// The gradient that `grad` gives this tensor through a [`Self::max_pool`] that found `indices`.
    pub fn max_pool_backward(
        &self,
        grad: &Tensor,
        kernel: &[i64],
        window: &Window,
        indices: &Tensor,
    ) -> Result<Tensor> {
        const OP: &str = "max_pool_backward";
        super::floats(OP, [self, grad])?;
        let sizes = self.pooling(OP, kernel, window)?.1;
        let axis = self.rank() - sizes.len();
        let shape = self.shape()[..axis].iter().chain(sizes.iter().map(|[windows, _]| windows));
        let fits = shape.eq(grad.shape()) && indices.shape() == grad.shape();
        ensure!(fits, OP, "{grad:?} and {indices:?} do not have the shape of the pooled {self:?}");
        let [planes, grad, indices] = [self, grad, indices].map(|x| x.flatten(axis as i64, -1));
        let (planes, indices) = (planes?, indices?);
        indices.check_index_dtype(OP)?;
        indices.check_range(OP, 0, (&planes, axis))?;
        let sums = grad?.wide()?.spread(OP, axis, &indices, planes.shape()[axis])?;
        sums.to(self.dtype())?.reshape_to(self.shape())
    }

    /// From this gradient of an [`Self::embedding`] to that of its weight, which has `rows` rows.
    pub fn embedding_backward(
        &self,
        indices: &Tensor,
        rows: i64,
        padding: Option<i64>,
        by_frequency: bool,
    ) -> Result<Tensor> {
        const OP: &str = "embedding_backward";
        super::floats(OP, [self])?;
        let shape = resolve_shape(OP, &[rows, self.real_axis(OP, -1)?.1])?;
        let indices = indices.clone();
        let y = pulled_back(OP, self, &shape, &|x| x.embedding(&indices, padding, by_frequency))?;
        Ok(y.with_gradient(&[self], move |grad, _| {
            let weighed = pulled_back(OP, grad, &shape, &|x| {
                Ok(x.weighed_by_use(&indices, padding, by_frequency))
            })?;
            weighed.embedding(&indices, None, false)
        }))
    }
}
