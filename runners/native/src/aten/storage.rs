//! Ops that tell of a tensor's sizes and storage, or take a view by them.

use twinsor_protocol::{Arg, Step};
use twinsor_tensor::{DType, Scalar, Tensor, resolve_shape};

use super::shapes::in_format;
use super::{Args, Found, one, reject};

pub(super) fn call(op: &str, args: &Args) -> Found {
    let number = |value: Scalar| Tensor::full(args.device(), &[], value, value.dtype());
    let count = |count: usize| number((count as i64).into());
    one(match op {
        "as_strided" if op == args.op => {
            let offset = args.optional("storage_offset", Step::int)?;
            args.this()?.as_strided(&args.ints("size")?, &args.ints("stride")?, offset)
        }
        "resize" if op != args.op => match args.args.get("memory_format") {
            Some(Arg::MemoryFormat(name)) if name != "contiguous_format" => {
                return args.decline("memory_format");
            }
            _ => args.this()?.resize(&args.ints("size")?),
        },
        "empty" => {
            let (shape, dtype) =
                (resolve_shape("empty", &args.ints("size")?)?, args.dtype_or(DType::F32)?);
            Ok(in_format(args, Tensor::full(args.device(), &shape, 0, dtype)?)?)
        }
        "empty_strided" => {
            let (sizes, strides) = (args.ints("size")?, args.ints("stride")?);
            Tensor::zeros_strided(args.device(), &sizes, &strides, args.dtype_or(DType::F32)?)
        }

        "sym_numel" => count(args.this()?.count()),
        "sym_storage_offset" => count(args.this()?.storage_offset()),
        "sym_size" | "sym_stride" if args.has("dim") => {
            let (layout, dim) = (args.this()?.layout(), args.int("dim")?);
            let rank = layout.rank() as i64;
            if !(-rank..rank).contains(&dim) {
                return reject(format!("there is no dim {dim}"));
            }
            let all = if op == "sym_size" { &layout.shape } else { &layout.strides };
            count(all[dim.rem_euclid(rank) as usize])
        }
        "sym_is_contiguous" => {
            let x = args.this()?.detach();
            // A tensor that has the format already is not copied.
            number(in_format(args, x.clone()).is_ok_and(|y| y.shares_storage(&x)).into())
        }
        // Python's numbers are the widest of their kinds.
        "item" | "_local_scalar_dense" => {
            let x = args.this()?.detach();
            if x.count() == 0 || (x.count() > 1 && op == "item") {
                return reject("needs one element".into());
            }
            let dtype = match x.dtype() {
                DType::Bool => DType::Bool,
                dtype if dtype.is_float() => DType::F64,
                _ => DType::I64,
            };
            x.flatten(0, -1)?.select(0, 0)?.to(dtype)?.duplicate()
        }
        _ => return Ok(None),
    })
}
