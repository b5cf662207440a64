//! Ops that exported models call, and that come to a copy or a fill.

use twinsor_tensor::{Scalar, Tensor, resolve_shape};

use super::{Args, Found, one};

pub(super) fn call(op: &str, args: &Args) -> Found {
    let filled = |value: Scalar| {
        let (shape, like) = (resolve_shape("full", &args.ints("size")?)?, args.this()?);
        one(Tensor::full(args.device(), &shape, value, args.dtype_or(like.dtype())?))
    };
    match op {
        "new_zeros" => filled(0.into()),
        "new_ones" => filled(1.into()),
        "new_full" => filled(args.scalar("fill_value")?),
        _ => Ok(None),
    }
}
