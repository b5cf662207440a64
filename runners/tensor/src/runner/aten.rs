//! From ATen overloads to the library's ops. Whatever is not matched here is declined.

use twinsor_protocol::{Arg, Failure, Step};

use super::Scope;
use crate::{Error, Tensor};

pub(super) fn call(step: &Step, scope: &Scope) -> Result<Vec<Tensor>, Failure> {
    let args = Args { step, scope };
    let result = match (step.op.as_str(), step.overload.as_str()) {
        ("add", "Tensor" | "Scalar") => args.this()?.add(&args.scaled_other()?),
        ("sub", "Tensor" | "Scalar") => args.this()?.sub(&args.scaled_other()?),
        ("mul", "Tensor" | "Scalar") => args.this()?.mul(&args.operand("other")?),
        ("exp", "default") => args.this()?.exp(),
        ("log", "default") => args.this()?.log(),
        ("relu", "default") => args.this()?.relu(),
        ("sigmoid", "default") => args.this()?.sigmoid(),
        ("softmax", "int") => args.this_as_dtype()?.softmax(step.int("dim")?),
        ("sum", "default" | "dim_IntList") => {
            args.this_as_dtype()?.sum(&args.dims()?, args.keepdim()?)
        }
        ("mean", "default" | "dim") => args.this_as_dtype()?.mean(&args.dims()?, args.keepdim()?),
        ("matmul", "default") => args.this()?.matmul(args.tensor("other")?),
        ("reshape", "default") => args.this()?.reshape(&step.ints("shape")?),
        (op, overload) => return Err(Failure::Unsupported(format!("no {op}.{overload}"))),
    };
    Ok(vec![result?])
}

struct Args<'a> {
    step: &'a Step,
    scope: &'a Scope,
}

impl Args<'_> {
    fn tensor(&self, key: &str) -> Result<&Tensor, Failure> {
        self.scope.get(self.step.tensor(key)?)
    }

    fn this(&self) -> Result<&Tensor, Failure> {
        self.tensor("self")
    }

    /// `self`, for an op whose `dtype` argument would cast it first.
    fn this_as_dtype(&self) -> Result<&Tensor, Failure> {
        let this = self.this()?;
        match self.step.optional("dtype", Step::dtype)? {
            Some(dtype) if dtype != this.dtype() => {
                Err(Failure::Unsupported(format!("no {dtype} tensors")))
            }
            _ => Ok(this),
        }
    }

    /// A tensor, or a number in its place.
    fn operand(&self, key: &str) -> Result<Tensor, Failure> {
        match self.step.args.get(key) {
            Some(Arg::Tensor(name)) => self.scope.get(name).cloned(),
            _ => Ok(self.this()?.scalar(self.step.number(key)?)?),
        }
    }

    /// `alpha * other`.
    fn scaled_other(&self) -> Result<Tensor, Failure> {
        let is_bool = |key: &str| matches!(self.step.args.get(key), Some(Arg::Bool(_)));
        if is_bool("alpha") || (self.step.op == "sub" && is_bool("other")) {
            return Err(Error::invalid("add or sub", "a bool is not a number here").into());
        }
        let other = self.operand("other")?;
        if self.step.number("alpha")? == 1.0 {
            Ok(other)
        } else {
            Ok(other.mul(&self.operand("alpha")?)?)
        }
    }

    fn dims(&self) -> Result<Vec<i64>, Failure> {
        Ok(self.step.optional("dim", Step::ints)?.unwrap_or_default())
    }

    fn keepdim(&self) -> Result<bool, Failure> {
        Ok(self.step.optional("keepdim", Step::bool)?.unwrap_or(false))
    }
}
