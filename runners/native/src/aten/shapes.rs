//! Views, copies and new tensors.

use twinsor_protocol::{Arg, Kind, Step};
use twinsor_tensor::{DType, Padding, Scalar, Tensor, Value, promote, resolve_shape};

use super::{Args, Found, Read, one, reject};

pub(super) fn call(op: &str, args: &Args) -> Found {
    let dim = || args.int("dim");
    // An in-place op of these would change the layout of its target, not the elements.
    if op != args.op && matches!(op, "t" | "transpose" | "squeeze" | "unsqueeze" | "detach") {
        return Ok(None);
    }
    let pieces = match op {
        "split" if args.overload == "Tensor" => args.this()?.split(args.int("split_size")?, dim()?),
        "split" => args.this()?.split_with_sizes(&args.ints("split_size")?, dim()?),
        "split_with_sizes" => args.this()?.split_with_sizes(&args.ints("split_sizes")?, dim()?),
        "chunk" => args.this()?.chunk(args.int("chunks")?, dim()?),
        "unbind" => args.this()?.unbind(dim()?),
        _ => return single(op, args),
    };
    Ok(Some(pieces?))
}

fn single(op: &str, args: &Args) -> Found {
    let dim = || args.int("dim");
    one(match op {
        "reshape" => args.this()?.reshape(&args.ints("shape")?),
        "view" if args.overload == "dtype" => args.this()?.view_dtype(args.dtype("dtype")?),
        "view" => args.this()?.view(&args.ints("size")?),
        "reshape_as" => args.this()?.reshape(&sizes_of(args.get("other")?)),
        "view_as" => args.this()?.view(&sizes_of(args.get("other")?)),
        "flatten" => args.this()?.flatten(args.int("start_dim")?, args.int("end_dim")?),
        "squeeze" => args.this()?.squeeze(args.maybe("dim", Args::list)?.as_deref()),
        "unsqueeze" => args.this()?.unsqueeze(dim()?),
        "permute" => args.this()?.permute(&args.ints("dims")?),
        "transpose" => args.this()?.transpose(args.int("dim0")?, args.int("dim1")?),
        "t" => args.this()?.t(),
        "expand" | "broadcast_to" => args.this()?.expand(&args.ints("size")?),
        "expand_as" => args.this()?.expand_to(args.get("other")?.shape()),
        "alias" => Ok(args.this()?.clone()),
        "detach" => Ok(args.this()?.detach()),
        "slice" => {
            let [start, end] = ["start", "end"].map(|key| args.optional(key, Step::int));
            args.this()?.slice(dim()?, start?, end?, args.int("step")?)
        }
        "narrow" => args.this()?.narrow(dim()?, start(args)?, args.int("length")?),
        "select" => args.this()?.select(dim()?, args.int("index")?),

        "clone" => Ok(in_format(args, args.this()?.duplicate()?)?),
        "contiguous" => Ok(in_format(args, args.this()?.clone())?),
        "to" | "_to_copy" => {
            let like = args.get_optional("other")?.unwrap_or(args.this()?);
            let y = args.this()?.to(args.dtype_or(like.dtype())?)?;
            let y = if op == "_to_copy" || args.flag("copy")? { y.duplicate()? } else { y };
            Ok(in_format(args, y)?)
        }
        "cat" => Tensor::cat(&args.tensors("tensors")?, dim()?),
        "stack" => Tensor::stack(&args.tensors("tensors")?, dim()?),
        "repeat" => args.this()?.repeat(&args.ints("repeats")?),
        "flip" => args.this()?.flip(&args.ints("dims")?),
        "roll" => args.this()?.roll(&args.list("shifts")?, &args.list("dims")?),
        "pad" | "constant_pad_nd" => args.this()?.pad(&args.ints("pad")?, padding(args)?),
        "reflection_pad1d" | "reflection_pad2d" | "reflection_pad3d" | "replication_pad1d"
        | "replication_pad2d" | "replication_pad3d" => {
            let widths = args.ints("padding")?;
            if !op.ends_with(&format!("{}d", widths.len() / 2)) {
                return reject(format!("{widths:?} are not two widths for each padded axis"));
            }
            let is_mirror = op.starts_with("reflection");
            args.this()?.pad(&widths, if is_mirror { Padding::Reflect } else { Padding::Replicate })
        }
        "tril" => args.this()?.tril(args.int("diagonal")?),
        "triu" => args.this()?.triu(args.int("diagonal")?),

        "arange" => {
            let or = |key, default: i64| {
                args.maybe(key, Args::scalar).map(|x| x.unwrap_or(default.into()))
            };
            let range = [or("start", 0)?, args.scalar("end")?, or("step", 1)?];
            let dtype = range.iter().map(|number| number.dtype()).fold(DType::I64, promote);
            Tensor::arange(args.device(), range, args.dtype_or(dtype)?)
        }
        "full" | "zeros" | "ones" => {
            let (shape, value) = (resolve_shape("full", &args.ints("size")?)?, fill(op, args)?);
            Tensor::full(args.device(), &shape, value, args.dtype_or(value.dtype())?)
        }
        "scalar_tensor" => {
            Tensor::full(args.device(), &[], args.scalar("s")?, args.dtype_or(DType::F32)?)
        }
        "full_like" | "zeros_like" | "ones_like" => {
            let like = args.this()?;
            Tensor::full(args.device(), like.shape(), fill(op, args)?, args.dtype_or(like.dtype())?)
        }
        "zero" => Ok(in_place_of(args.this()?, args.this()?.full_like(0)?)),
        "fill" | "copy" => {
            let this = args.this()?;
            let new = match args.value(if op == "fill" { "value" } else { "src" })? {
                Value::Scalar(number) => this.full_like(number),
                Value::Tensor(x) if op == "fill" && x.rank() > 0 => {
                    return reject(format!("the value {x:?} is not 0-d"));
                }
                Value::Tensor(x) => x.to(this.dtype())?.expand_to(this.shape())?.duplicate(),
            };
            Ok(in_place_of(this, new?))
        }
        _ => return Ok(None),
    })
}

pub(super) fn sizes_of(x: &Tensor) -> Vec<i64> {
    x.shape().iter().map(|&size| size as i64).collect()
}

/// A `start` that is a tensor makes the host wait for the device.
fn start(args: &Args) -> Read<i64> {
    match args.value("start")? {
        Value::Scalar(_) => args.int("start"),
        Value::Tensor(x)
            if x.rank() > 0 || !matches!(x.dtype().kind(), Kind::Signed | Kind::Unsigned) =>
        {
            reject(format!("the start {x:?} is not a 0-d integer"))
        }
        Value::Tensor(x) => Ok(bytemuck::pod_read_unaligned(&x.to(DType::I64)?.to_bytes()?)),
    }
}

fn fill(op: &str, args: &Args) -> Read<Scalar> {
    match op.trim_end_matches("_like") {
        "zeros" => Ok(0.0.into()),
        "ones" => Ok(1.0.into()),
        _ => args.scalar("fill_value"),
    }
}

/// What is overwritten gets a gradient of zeros, which an infinity before it turns into NaN.
fn in_place_of(old: &Tensor, new: Tensor) -> Tensor {
    new.clone().with_gradient(&[old, &new], |grad, position| match position {
        0 => grad.full_like(0),
        _ => Ok(grad.clone()),
    })
}

fn padding(args: &Args) -> Read<Padding> {
    let value = args.maybe("value", Args::scalar)?.unwrap_or(0.into());
    match args.maybe("mode", Args::text)?.unwrap_or("constant") {
        "constant" => Ok(Padding::Constant(value)),
        mode if value.to_f64() != 0.0 => reject(format!("the mode `{mode}` takes no value")),
        "reflect" => Ok(Padding::Reflect),
        "replicate" => Ok(Padding::Replicate),
        "circular" => Ok(Padding::Circular),
        mode => reject(format!("there is no mode `{mode}`")),
    }
}

/// `x` with the strides of the step's memory format.
pub(super) fn in_format(args: &Args, x: Tensor) -> Read<Tensor> {
    let format = match args.args.get("memory_format") {
        Some(Arg::MemoryFormat(name)) => name.as_str(),
        _ => "preserve_format",
    };
    match format {
        "preserve_format" if args.op != "contiguous" => Ok(x),
        "preserve_format" | "contiguous_format" => Ok(x.contiguous()?),
        "channels_last" => Ok(x.permute(&[0, 2, 3, 1])?.contiguous()?.permute(&[0, 3, 1, 2])?),
        "channels_last_3d" => {
            Ok(x.permute(&[0, 2, 3, 4, 1])?.contiguous()?.permute(&[0, 4, 1, 2, 3])?)
        }
        _ => args.decline("memory_format"),
    }
}
