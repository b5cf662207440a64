//! Reductions, scans, sorting, matrix products and distances.

use twinsor_protocol::Step;
use twinsor_tensor::{DType, Result, Tensor};

use super::{Args, Found, one, reject, two};

pub(super) fn call(op: &str, args: &Args) -> Found {
    let (dims, keepdim) = (|| args.list("dim"), args.flag("keepdim")?);
    let dim = || args.optional("dim", Step::int);
    // With a `dtype`, integers too are accumulated in it and not in i64.
    let accumulate = |run: &dyn Fn(Tensor) -> Result<Tensor>| {
        let y = run(args.this_as_dtype()?)?;
        one(y.to(args.dtype_or(y.dtype())?))
    };
    match op {
        "sum" => dims().and_then(|dims| accumulate(&|x| x.sum(&dims, keepdim))),
        "prod" => dim().and_then(|dim| accumulate(&|x| x.prod(dim, keepdim))),
        "cumsum" => args.int("dim").and_then(|dim| accumulate(&|x| x.cumsum(dim))),
        "cumprod" => args.int("dim").and_then(|dim| accumulate(&|x| x.cumprod(dim))),
        "mean" => one(args.this_as_dtype()?.mean(&dims()?, keepdim)),
        "amax" => one(args.this()?.amax(&dims()?, keepdim)),
        "amin" => one(args.this()?.amin(&dims()?, keepdim)),
        "argmax" => one(args.this()?.argmax(dim()?, keepdim)),
        "argmin" => one(args.this()?.argmin(dim()?, keepdim)),
        "max" if args.has("dim") => two(args.this()?.max_along(args.int("dim")?, keepdim)),
        "min" if args.has("dim") => two(args.this()?.min_along(args.int("dim")?, keepdim)),
        "median" if args.has("dim") => two(args.this()?.median_along(args.int("dim")?, keepdim)),
        "max" => one(args.this()?.max()),
        "min" => one(args.this()?.min()),
        "median" => one(args.this()?.median()),
        // Here alone, an empty list of dims names no axis.
        "any" | "all" if args.has("dim") && dims()?.is_empty() => {
            let x = args.this()?;
            one(x.to(DType::Bool)?.to(if x.dtype() == DType::U8 { DType::U8 } else { DType::Bool }))
        }
        "any" => one(args.this()?.any(&dims()?, keepdim)),
        "all" => one(args.this()?.all(&dims()?, keepdim)),
        "var" | "std" => {
            let key = if args.has("unbiased") { "unbiased" } else { "correction" };
            let correction = args.optional(key, Step::number)?.unwrap_or(1.0);
            let measure = if op == "var" { Tensor::var } else { Tensor::std };
            one(measure(args.this()?, &dims()?, correction, keepdim))
        }
        "logsumexp" => one(args.this()?.logsumexp(&dims()?, keepdim)),
        "linalg_vector_norm" => {
            one(args.this_as_dtype()?.vector_norm(args.number("ord")?, &dims()?, keepdim))
        }
        "sort" | "argsort" => {
            let sorted = args.this()?.sort(args.int("dim")?, args.flag("descending")?);
            if op == "sort" { two(sorted) } else { one(sorted.map(|(_, indices)| indices)) }
        }
        "topk" => two(args.this()?.topk(args.int("k")?, args.int("dim")?, args.flag("largest")?)),

        "matmul" => one(args.this()?.matmul(args.get("other")?)),
        "mm" => one(args.this()?.strict_matmul("mm", [2, 2], args.get("mat2")?)),
        "bmm" => one(args.this()?.strict_matmul("bmm", [3, 3], args.get("mat2")?)),
        "mv" => one(args.this()?.strict_matmul("mv", [2, 1], args.get("vec")?)),
        "dot" => one(args.this()?.strict_matmul("dot", [1, 1], args.get("tensor")?)),
        "addmm" | "addmv" | "baddbmm" => {
            let (this, beta, alpha) = (args.this()?, args.scalar("beta")?, args.scalar("alpha")?);
            one(match op {
                "addmm" => this.addmm(args.get("mat1")?, args.get("mat2")?, beta, alpha),
                "addmv" => this.addmv(args.get("mat")?, args.get("vec")?, beta, alpha),
                _ => this.baddbmm(args.get("batch1")?, args.get("batch2")?, beta, alpha),
            })
        }
        "einsum" => {
            let (operands, path) = (args.tensors("tensors")?, args.optional("path", Step::ints)?);
            one(Tensor::einsum(args.text("equation")?, &operands, path.as_deref()))
        }
        "cdist" | "_cdist_forward" => match args.optional("compute_mode", Step::int)? {
            None | Some(0..=2) => one(args.get("x1")?.cdist(args.get("x2")?, args.number("p")?)),
            Some(mode) => reject(format!("there is no compute mode {mode}")),
        },
        "pdist" | "_pdist_forward" => one(args.this()?.pdist(args.number("p")?)),
        "linear" => one(args.get("input")?.linear(args.get("weight")?, args.get_optional("bias")?)),
        _ => Ok(None),
    }
}
