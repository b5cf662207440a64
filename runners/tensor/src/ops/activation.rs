//! Activation functions.

use super::elementwise::map;
use crate::backend::{MapOp, ReduceOp};
use crate::layout::resolve_axis;
use crate::{Result, Tensor};

impl Tensor {
    pub fn relu(&self) -> Result<Tensor> {
        self.unary("relu", MapOp::Relu, |grad, x, _| map("relu", MapOp::Gate, &[grad, x]))
    }

    pub fn sigmoid(&self) -> Result<Tensor> {
        self.unary("sigmoid", MapOp::Sigmoid, |grad, _, y| {
            grad.mul(&y.scalar(1.0)?.sub(y)?)?.mul(y)
        })
    }

    pub fn softmax(&self, dim: i64) -> Result<Tensor> {
        let axes = [resolve_axis("softmax", dim, self.shape())?];
        let x = self.detach();
        let powers = x.sub(&x.fold("softmax", ReduceOp::Max, &axes)?)?.exp()?;
        let y = powers.div(&powers.fold("softmax", ReduceOp::Sum, &axes)?)?;
        Ok(y.clone().with_gradient(&[self], move |grad, _| {
            y.mul(&grad.sub(&grad.mul(&y)?.fold("softmax", ReduceOp::Sum, &axes)?)?)
        }))
    }
}
