//! From ATen overloads to tch's functions. Whatever is not matched here is declined.

use tch::{Scalar, Tensor};
use twinsor_protocol::{Arg, Failure, Step};

use crate::{Scope, convert, rejected};

pub fn call(step: &Step, scope: &Scope) -> Result<Vec<Tensor>, Failure> {
    let tensor = |key| scope.get(step.tensor(key)?);
    let this = || tensor("self");
    let scalar = |key| match step.args.get(key) {
        Some(&Arg::Int(value)) => Ok(Scalar::int(value)),
        Some(&Arg::Float(value)) => Ok(Scalar::float(value)),
        _ => Err(Failure::Unsupported(format!("tch has no scalar for this `{key}`"))),
    };
    let kind = || step.optional("dtype", Step::dtype)?.map(convert::kind).transpose();
    let dims = || step.optional("dim", Step::ints);

    // tch's functions leave out Scalar arguments that have a default.
    if matches!(step.op.as_str(), "add" | "sub") && step.args.get("alpha") != Some(&Arg::Int(1)) {
        return Err(Failure::Unsupported(format!("tch's {} takes no alpha", step.op)));
    }
    let result = match (step.op.as_str(), step.overload.as_str()) {
        ("add", "Tensor") => this()?.f_add(tensor("other")?),
        ("add", "Scalar") => this()?.f_add_scalar(scalar("other")?),
        ("sub", "Tensor") => this()?.f_sub(tensor("other")?),
        ("sub", "Scalar") => this()?.f_sub_scalar(scalar("other")?),
        ("mul", "Tensor") => this()?.f_mul(tensor("other")?),
        ("mul", "Scalar") => this()?.f_mul_scalar(scalar("other")?),
        ("exp", "default") => this()?.f_exp(),
        ("log", "default") => this()?.f_log(),
        ("relu", "default") => this()?.f_relu(),
        ("sigmoid", "default") => this()?.f_sigmoid(),
        ("softmax", "int") => this()?.f_softmax(step.int("dim")?, kind()?),
        ("sum", "default") => this()?.f_sum(kind()?),
        ("sum", "dim_IntList") => {
            this()?.f_sum_dim_intlist(dims()?.as_deref(), step.bool("keepdim")?, kind()?)
        }
        ("mean", "default") => this()?.f_mean(kind()?),
        ("mean", "dim") => this()?.f_mean_dim(dims()?.as_deref(), step.bool("keepdim")?, kind()?),
        ("matmul", "default") => this()?.f_matmul(tensor("other")?),
        ("reshape", "default") => this()?.f_reshape(step.ints("shape")?),
        (op, overload) => return Err(Failure::Unsupported(format!("no {op}.{overload}"))),
    };
    Ok(vec![result.map_err(rejected)?])
}
