//! Ops that exported models call, and that come to a few of the library's.

use twinsor_tensor::{DType, Scalar, Tensor, resolve_shape};

use super::{Args, Found, one, reject};

pub(super) fn call(op: &str, args: &Args) -> Found {
    let filled = |value: Scalar| {
        let (shape, like) = (resolve_shape("full", &args.ints("size")?)?, args.this()?);
        one(Tensor::full(args.device(), &shape, value, args.dtype_or(like.dtype())?))
    };
    match op {
        "new_zeros" => filled(0.into()),
        "new_ones" => filled(1.into()),
        "new_full" => filled(args.scalar("fill_value")?),
        "type_as" => one(args.this()?.to(args.get("other")?.dtype())),
        "diff" => diff(args),
        _ => Ok(None),
    }
}

fn diff(args: &Args) -> Found {
    let (this, order, dim) = (args.this()?, args.int("n")?, args.int("dim")?);
    if this.rank() == 0 || order < 0 {
        return reject("takes an axis, and an order that is not negative".into());
    }
    let parts = [args.get_optional("prepend")?, Some(this), args.get_optional("append")?];
    let parts: Vec<_> = parts.into_iter().flatten().cloned().collect();
    if parts.iter().any(|part| part.rank() != this.rank()) {
        return reject("takes tensors with the same number of axes".into());
    }
    // PyTorch joins nothing for the order 0.
    let mut x = if order == 0 { this.duplicate()? } else { Tensor::cat(&parts, dim)? };
    for _ in 0..order {
        let (later, earlier) = (x.slice(dim, Some(1), None, 1)?, x.slice(dim, None, Some(-1), 1)?);
        x = match x.dtype() {
            DType::Bool => later.logical_xor(&earlier)?,
            _ => later.sub(&earlier)?,
        };
    }
    one(Ok(x))
}
