//! Matrix products.

use super::not_bool;
use crate::error::{ensure, named, refuse};
use crate::layout::broadcast_shapes;
use crate::{DType, Layout, Result, Scalar, Tensor};

impl Tensor {
    /// A vector counts as one row or column, and leading axes broadcast.
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        self.wide_matmul("matmul", other)?.to(self.dtype())
    }

    /// [`Self::matmul`] for operands of exactly the given ranks, whose leading axes are equal.
    pub fn strict_matmul(
        &self,
        name: &'static str,
        ranks: [usize; 2],
        other: &Tensor,
    ) -> Result<Tensor> {
        self.check_ranks(name, ranks, other)?;
        self.wide_matmul(name, other)?.to(self.dtype())
    }

    fn check_ranks(&self, name: &'static str, ranks: [usize; 2], other: &Tensor) -> Result<()> {
        let fits = [self.rank(), other.rank()] == ranks
            && (ranks[0] < 3 || self.shape()[0] == other.shape()[0]);
        ensure!(fits, name, "cannot multiply {:?} by {:?}", self.shape(), other.shape());
        Ok(())
    }

    /// `beta * self + alpha * a @ b` for matrices. If `beta` is 0, `self` is not read.
    pub fn addmm(&self, a: &Tensor, b: &Tensor, beta: Scalar, alpha: Scalar) -> Result<Tensor> {
        a.check_ranks("addmm", [2, 2], b)?;
        self.add_product("addmm", [a, b], beta, alpha)
    }

    /// [`Self::addmm`] for a matrix and a vector.
    pub fn addmv(&self, a: &Tensor, v: &Tensor, beta: Scalar, alpha: Scalar) -> Result<Tensor> {
        a.check_ranks("addmv", [2, 1], v)?;
        let column =
            self.unsqueeze(-1)?.add_product("addmv", [a, &v.unsqueeze(-1)?], beta, alpha)?;
        column.select(1, 0)
    }

    /// [`Self::addmm`] for batches of matrices.
    pub fn baddbmm(&self, a: &Tensor, b: &Tensor, beta: Scalar, alpha: Scalar) -> Result<Tensor> {
        a.check_ranks("baddbmm", [3, 3], b)?;
        self.add_product("baddbmm", [a, b], beta, alpha)
    }

    /// `self @ weight^T + bias`.
    pub fn linear(&self, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let is_layer = matches!((self.shape(), weight.shape()), ([_, a], [_, b]) if a == b)
            && bias.is_none_or(|bias| bias.shape() == &weight.shape()[..1])
            && matches!(self.dtype(), DType::F32 | DType::F64)
            && bias.into_iter().chain([weight]).all(|x| x.dtype() == self.dtype());
        if is_layer {
            return layer(self, weight, bias);
        }
        let weight = named("linear", || weight.t())?;
        match bias {
            Some(bias) => bias.add_product("linear", [self, &weight], 1.into(), 1.into()),
            None => self.wide_matmul("linear", &weight)?.to(self.dtype()),
        }
    }

    fn add_product(
        &self,
        name: &'static str,
        [a, b]: [&Tensor; 2],
        beta: Scalar,
        alpha: Scalar,
    ) -> Result<Tensor> {
        // As in PyTorch, a factor's gradient is scaled after its product, which may overflow later.
        let factor = |x: &Tensor| match alpha.to_f64() {
            1.0 => x.clone(),
            _ => x.clone().with_gradient(&[x], move |grad, _| grad.mul(alpha)),
        };
        let product = factor(a).wide_matmul(name, &factor(b))?;
        let fits = self.dtype() == a.dtype() && self.layout.broadcast_to(product.shape()).is_some();
        ensure!(fits, name, "cannot add {self:?} to the product of {a:?} and {b:?}");
        let scaled = |x: Tensor, factor: Scalar| match factor.cast(x.dtype()) {
            factor if factor.to_f64() == 1.0 => Ok(x),
            factor if factor.to_f64() == 0.0 => {
                Ok(x.full_like(0)?.with_gradient(&[&x], |grad, _| grad.mul(0)))
            }
            factor => x.mul(factor),
        };
        let term = match alpha.to_f64() {
            1.0 => product,
            _ => scaled(product.detach(), alpha)?
                .with_gradient(&[&product], |grad, _| Ok(grad.clone())),
        };
        term.add(scaled(self.wide()?, beta)?)?.to(self.dtype())
    }

    /// The product in the working dtype.
    pub(super) fn wide_matmul(&self, name: &'static str, other: &Tensor) -> Result<Tensor> {
        ensure!(self.dtype() == other.dtype(), name, "the dtypes of {self:?} and {other:?} differ");
        not_bool(name, self.dtype())?;
        let (left, right) = (split(self.shape(), true), split(other.shape(), false));
        let batch = left.zip(right).and_then(|(a, b)| broadcast_shapes(name, a.0, b.0).ok());
        let (Some(batch), Some((_, rows, k)), Some((b_batch, columns, b_k))) = (batch, left, right)
        else {
            refuse!(name, "cannot multiply {:?} by {:?}", self.shape(), other.shape());
        };
        ensure!(k == b_k, name, "cannot multiply {:?} by {:?}", self.shape(), other.shape());
        let (m, n) = (rows.unwrap_or(1), columns.unwrap_or(1));
        let b = if columns.is_some() { other.clone() } else { other.reshape_to(&[k, 1])? };
        let product = if b_batch.is_empty() {
            // One large product is faster than many, and so is its gradient.
            let all_rows = batch.iter().product::<usize>() * m;
            batched_product(name, &self.reshape_to(&[all_rows, k])?, &b)?
        } else {
            let batched =
                |x: &Tensor, matrix: [usize; 2]| x.expand_to(&[&batch[..], &matrix].concat());
            batched_product(name, &batched(self, [m, k])?, &batched(&b, [k, n])?)?
        };
        product.reshape_to(&batch.into_iter().chain(rows).chain(columns).collect::<Vec<_>>())
    }
}

/// An operand's leading axes, its free axis unless it is a vector, and the axis that is summed.
fn split(shape: &[usize], is_left: bool) -> Option<(&[usize], Option<usize>, usize)> {
    match shape {
        [] => None,
        [k] => Some((&[], None, *k)),
        [batch @ .., m, k] if is_left => Some((batch, Some(*m), *k)),
        [batch @ .., k, n] => Some((batch, Some(*n), *k)),
    }
}

/// The last two axes swapped, outside the graph.
fn flipped(x: &Tensor) -> Tensor {
    let (mut flipped, last) = (Layout::clone(&x.layout), x.rank() - 1);
    flipped.shape.swap(last - 1, last);
    flipped.strides.swap(last - 1, last);
    x.with_layout(flipped)
}

/// The usual call of [`Tensor::linear`] as one step of the graph, since in a small model the steps
/// cost more than the arithmetic.
fn layer(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    const OP: &str = "linear";
    let mut y = input.product(OP, &flipped(weight))?;
    if let Some(bias) = bias {
        y = named(OP, || y.add(bias.detach()))?;
    }
    let (x, w) = (input.detach(), weight.detach());
    Ok(y.with_gradient(&[input, weight, &bias], move |grad, position| match position {
        0 => grad.product(OP, &w),
        1 => flipped(grad).product(OP, &x),
        _ => Ok(grad.clone()),
    }))
}

fn batched_product(name: &'static str, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (left, right) = (a.detach(), b.detach());
    Ok(a.product(name, b)?.with_gradient(&[a, b], move |grad, position| match position {
        0 => grad.product(name, &flipped(&right.wide()?)),
        // The gradient of a transposed weight is made transposed too, so its leaf need not copy it.
        _ if flipped(&right).layout.is_contiguous() => {
            Ok(flipped(&flipped(grad).product(name, &left.wide()?)?))
        }
        _ => flipped(&left.wide()?).product(name, grad),
    }))
}
