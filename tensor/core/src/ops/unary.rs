//! Mathematical functions of one tensor.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use super::{floats, not_bool};
use crate::backend::{Class, MapOp};
use crate::primitives::map;
use crate::value::floating;
use crate::{DType, Result, Tensor};

/// Primitives whose results are floats, each with its gradient from that of the result `y`.
macro_rules! functions {
    ($($name:ident = $op:ident, |$grad:ident, $x:pat_param, $y:pat_param| $rule:expr;)*) => {$(
        pub fn $name(&self) -> Result<Tensor> {
            let y = self.apply(stringify!($name), MapOp::$op, floating(self.dtype()))?;
            Ok(y.derived_from(self, |$grad, $x, $y| $rule))
        }
    )*};
}

impl Tensor {
    functions! {
        exp = Exp, |grad, _, y| grad.mul(y);
        exp2 = Exp2, |grad, _, y| grad.mul(y)?.mul(LN_2);
        expm1 = Expm1, |grad, _, y| grad.mul(y.add(1)?);
        log = Log, |grad, x, _| grad.div(x);
        log1p = Log1p, |grad, x, _| grad.div(x.add(1)?);
        log2 = Log2, |grad, x, _| grad.div(x.mul(LN_2)?);
        log10 = Log10, |grad, x, _| grad.div(x.mul(LN_10)?);
        sqrt = Sqrt, |grad, _, y| grad.div(y.mul(2)?);
        rsqrt = Rsqrt, |grad, _, y| grad.mul(-0.5)?.mul(y.pow(3)?);
        sin = Sin, |grad, x, _| grad.mul(x.cos()?);
        cos = Cos, |grad, x, _| grad.mul(x.sin()?.neg()?);
        tan = Tan, |grad, _, y| grad.mul(y.square()?.add(1)?);
        tanh = Tanh, |grad, _, y| grad.mul(y.square()?.subtracted_from(1)?);
        erf = Erf, |grad, x, _| x.square()?.neg()?.exp()?.mul(FRAC_2_SQRT_PI)?.mul(grad);
        sigmoid = Sigmoid, |grad, _, y| grad.mul(y.subtracted_from(1)?)?.mul(y);
    }

    /// One primitive, in the class of its result.
    pub(super) fn apply(&self, name: &'static str, op: MapOp, dtype: DType) -> Result<Tensor> {
        map(name, op, Class::of(dtype), &[&self.into()], dtype)
    }

    /// A formula worked out in the working float dtype, rounded once, and outside the graph.
    pub(super) fn formula(&self, steps: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
        steps(self.detach().real()?)?.to(floating(self.dtype()))
    }

    /// Records that this result is constant in `x`, but for its steps.
    fn flat_in(self, x: &Tensor) -> Tensor {
        self.with_gradient(&[x], |grad, _| grad.full_like(0))
    }

    pub fn neg(&self) -> Result<Tensor> {
        not_bool("neg", self.dtype())?;
        let y = self.apply("neg", MapOp::Neg, self.dtype())?;
        Ok(y.with_gradient(&[self], |grad, _| grad.neg()))
    }

    pub fn abs(&self) -> Result<Tensor> {
        not_bool("abs", self.dtype())?;
        let y = self.apply("abs", MapOp::Abs, self.dtype())?;
        Ok(y.derived_from(self, |grad, x, _| grad.mul(x.sign()?)))
    }

    pub fn sign(&self) -> Result<Tensor> {
        Ok(self.apply("sign", MapOp::Sign, self.dtype())?.flat_in(self))
    }

    pub fn floor(&self) -> Result<Tensor> {
        self.to_whole("floor", MapOp::Floor)
    }

    pub fn ceil(&self) -> Result<Tensor> {
        self.to_whole("ceil", MapOp::Ceil)
    }

    pub fn trunc(&self) -> Result<Tensor> {
        self.to_whole("trunc", MapOp::Trunc)
    }

    /// Ties go to the even integer.
    pub fn round(&self) -> Result<Tensor> {
        self.to_whole("round", MapOp::Round)
    }

    pub fn round_to(&self, decimals: i64) -> Result<Tensor> {
        if decimals == 0 {
            return self.round();
        }
        floats("round", [self])?;
        let power = 10f64.powf(decimals.unsigned_abs() as f64);
        let y = self.formula(|x| match decimals > 0 {
            true => x.mul(power)?.round()?.div(power),
            false => x.div(power)?.round()?.mul(power),
        })?;
        Ok(y.flat_in(self))
    }

    fn to_whole(&self, name: &'static str, op: MapOp) -> Result<Tensor> {
        not_bool(name, self.dtype())?;
        let op = if self.dtype().is_float() { op } else { MapOp::Copy };
        Ok(self.apply(name, op, self.dtype())?.flat_in(self))
    }

    pub fn square(&self) -> Result<Tensor> {
        self.pow(2)
    }

    pub fn reciprocal(&self) -> Result<Tensor> {
        let dtype = floating(self.dtype());
        let y = map("reciprocal", MapOp::Div, Class::of(dtype), &[&1.into(), &self.into()], dtype)?;
        Ok(y.derived_from(self, |grad, _, y| grad.neg()?.mul(y.square()?)))
    }

    pub fn atan(&self) -> Result<Tensor> {
        let y = self.formula(|x| x.atan2(1.0))?;
        Ok(y.derived_from(self, |grad, x, _| grad.div(x.square()?.add(1)?)))
    }

    pub fn asin(&self) -> Result<Tensor> {
        let y = self.formula(|x| x.atan2(one_less_square(&x)?.sqrt()?))?;
        Ok(y.derived_from(self, |grad, x, _| grad.mul(one_less_square(x)?.rsqrt()?)))
    }

    pub fn acos(&self) -> Result<Tensor> {
        let y = self.formula(|x| one_less_square(&x)?.sqrt()?.atan2(x))?;
        Ok(y.derived_from(self, |grad, x, _| grad.mul(one_less_square(x)?.rsqrt()?.neg()?)))
    }

    pub fn atanh(&self) -> Result<Tensor> {
        let y = self.formula(|x| x.log1p()?.sub(x.neg()?.log1p()?)?.mul(0.5))?;
        Ok(y.derived_from(self, |grad, x, _| grad.div(one_less_square(x)?)))
    }

    pub fn asinh(&self) -> Result<Tensor> {
        let y = self.formula(|x| {
            let (size, square) = (x.abs()?, x.square()?);
            let excess = square.div(square.add(1)?.sqrt()?.add(1)?)?.add(&size)?;
            log_of_sum_with_root(&size, &excess)?.copysign(x)
        })?;
        Ok(y.derived_from(self, |grad, x, _| grad.mul(x.square()?.add(1)?.rsqrt()?)))
    }

    pub fn acosh(&self) -> Result<Tensor> {
        let y = self.formula(|x| {
            let past = x.sub(1)?;
            log_of_sum_with_root(&x, &past.sqrt()?.mul(x.add(1)?.sqrt()?)?.add(past)?)
        })?;
        Ok(y.derived_from(self, |grad, x, _| grad.mul(x.sub(1)?.mul(x.add(1)?)?.rsqrt()?)))
    }

    pub fn sinh(&self) -> Result<Tensor> {
        let y = self.formula(|x| {
            let near = x.expm1()?.sub(x.neg()?.expm1()?)?.mul(0.5)?;
            x.abs()?.lt(FAR)?.choose(near, half_exp_of_size(&x)?.copysign(&x)?)
        })?;
        Ok(y.derived_from(self, |grad, x, _| grad.mul(x.cosh()?)))
    }

    pub fn cosh(&self) -> Result<Tensor> {
        let y = self.formula(|x| {
            let near = x.exp()?.add(x.neg()?.exp()?)?.mul(0.5)?;
            x.abs()?.lt(FAR)?.choose(near, half_exp_of_size(&x)?)
        })?;
        Ok(y.derived_from(self, |grad, x, _| grad.mul(x.sinh()?)))
    }
}

/// From here on, `exp(x)` is near overflow in f32 and `exp(-x)` is nothing beside it.
const FAR: f64 = 80.0;

/// `exp(abs(x)) / 2`, which is finite a little further than `exp` is.
fn half_exp_of_size(x: &Tensor) -> Result<Tensor> {
    let root = x.abs()?.mul(0.5)?.exp()?;
    root.mul(0.5)?.mul(root)
}

/// From here on, `x^2 + 1` and `x^2 - 1` are `x^2` even in f64.
const HUGE: f64 = 1e9;

/// `log(x + sqrt(x^2 ± 1))`, from the `excess` of that sum over one, which overflows early.
fn log_of_sum_with_root(x: &Tensor, excess: &Tensor) -> Result<Tensor> {
    x.gt(HUGE)?.choose(x.log()?.add(LN_2)?, excess.log1p()?)
}

/// `1 - x^2`, in the form that does not cancel near 1.
fn one_less_square(x: &Tensor) -> Result<Tensor> {
    x.subtracted_from(1)?.mul(x.add(1)?)
}
