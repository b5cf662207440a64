//! Arithmetic on single elements, with broadcasting.

use crate::backend::MapOp;
use crate::layout::broadcast_shapes;
use crate::{Result, Tensor};

impl Tensor {
    pub fn add(&self, other: &Tensor) -> Result<Tensor> {
        binary("add", MapOp::Add, self, other, |grad, _, _| Ok(grad.clone()))
    }

    pub fn sub(&self, other: &Tensor) -> Result<Tensor> {
        binary("sub", MapOp::Sub, self, other, |grad, _, position| match position {
            0 => Ok(grad.clone()),
            _ => grad.neg(),
        })
    }

    pub fn mul(&self, other: &Tensor) -> Result<Tensor> {
        binary("mul", MapOp::Mul, self, other, |grad, operands, position| {
            grad.mul(&operands[1 - position])
        })
    }

    pub(crate) fn div(&self, other: &Tensor) -> Result<Tensor> {
        binary("div", MapOp::Div, self, other, |grad, [a, b], position| match position {
            0 => grad.div(b),
            _ => grad.neg()?.mul(&a.div(b)?.div(b)?),
        })
    }

    pub(crate) fn neg(&self) -> Result<Tensor> {
        self.unary("neg", MapOp::Neg, |grad, _, _| grad.neg())
    }

    pub fn exp(&self) -> Result<Tensor> {
        self.unary("exp", MapOp::Exp, |grad, _, y| grad.mul(y))
    }

    pub fn log(&self) -> Result<Tensor> {
        self.unary("log", MapOp::Log, |grad, x, _| grad.div(x))
    }

    /// `y = op(x)`, whose gradient is `rule(grad, x, y)`.
    pub(super) fn unary(
        &self,
        name: &'static str,
        op: MapOp,
        rule: fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let (x, y) = (self.detach(), map(name, op, &[self])?);
        Ok(y.clone().with_gradient(&[self], move |grad, _| rule(grad, &x, &y)))
    }
}

/// `op(a, b)`, where `rule` gives an operand's gradient before broadcasting is undone.
fn binary(
    name: &'static str,
    op: MapOp,
    a: &Tensor,
    b: &Tensor,
    rule: fn(&Tensor, &[Tensor; 2], usize) -> Result<Tensor>,
) -> Result<Tensor> {
    let saved = [a.detach(), b.detach()];
    Ok(map(name, op, &[a, b])?.with_gradient(&[a, b], move |grad, position| {
        rule(grad, &saved, position)?.sum_to(saved[position].shape())
    }))
}

/// The map primitive on broadcast operands, outside the graph.
pub(super) fn map(name: &'static str, op: MapOp, operands: &[&Tensor]) -> Result<Tensor> {
    let shape = (operands.iter().skip(1)).try_fold(operands[0].shape().to_vec(), |shape, x| {
        broadcast_shapes(name, &shape, x.shape())
    })?;
    let expanded =
        operands.iter().map(|x| x.detach().expand(&shape)).collect::<Result<Vec<_>>>()?;
    let views: Vec<_> = expanded.iter().map(Tensor::view).collect();
    Tensor::compute(name, operands, &shape, |backend, out| backend.map(op, &views, out))
}
