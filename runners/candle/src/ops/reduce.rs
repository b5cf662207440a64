//! Reductions, scans and sorts.

use candle_core::{DType, Tensor};

use super::{DEFAULT, Op, one};
use crate::call::Call;
use crate::error::{Result, needs};
use crate::transfer::Value;

/// `cumsum` multiplies by a square matrix with this many rows, which must fit in memory.
const LONGEST_SCAN: usize = 8192;

pub const OPS: &[Op] = &[
    ("sum", &["default", "dim_IntList"], |c| {
        let x = summand(c)?;
        let axes = c.reduced(&x)?;
        one(if c.flag("keepdim")? { x.sum_keepdim(axes) } else { x.sum(axes) })
    }),
    ("mean", &["default", "dim"], |c| {
        let x = summand(c)?;
        needs(x.dtype().is_float(), "type promotion")?;
        let axes = c.reduced(&x)?;
        one(if c.flag("keepdim")? { x.mean_keepdim(axes) } else { x.mean(axes) })
    }),
    ("var", &["default", "dim", "correction"], |c| {
        c.fixed("correction", 1.0)?;
        c.fixed("unbiased", 1.0)?;
        let x = c.float("self")?;
        let axes = c.reduced(&x)?;
        let variance = match axes[..] {
            [axis] => x.var_keepdim(axis)?,
            _ => {
                c.heeds("dim", axes.len() == x.rank())?;
                x.flatten_all()?.var(0)?
            }
        };
        shaped(c, &variance, &x, &axes)
    }),
    ("logsumexp", DEFAULT, |c| {
        let x = c.float("self")?;
        let axes = c.reduced(&x)?;
        shaped(c, &x.log_sum_exp(axes.as_slice())?, &x, &axes)
    }),
    ("linalg_vector_norm", DEFAULT, |c| {
        c.fixed("ord", 2.0)?;
        c.without("dtype")?;
        let x = c.float("self")?;
        let axes = c.reduced(&x)?;
        c.heeds("dim", axes.len() == x.rank())?;
        shaped(c, &x.norm()?, &x, &axes)
    }),
    ("amax", DEFAULT, |c| extreme(c, Tensor::max_all, Tensor::max_keepdim)),
    ("amin", DEFAULT, |c| extreme(c, Tensor::min_all, Tensor::min_keepdim)),
    ("max", &["default", "dim"], |c| match c.has("dim") {
        true => along(c, &[Tensor::max_keepdim, Tensor::argmax_keepdim]),
        false => one(c.tensor("self")?.max_all()),
    }),
    ("min", &["default", "dim"], |c| match c.has("dim") {
        true => along(c, &[Tensor::min_keepdim, Tensor::argmin_keepdim]),
        false => one(c.tensor("self")?.min_all()),
    }),
    ("argmax", DEFAULT, |c| along(c, &[Tensor::argmax_keepdim])),
    ("argmin", DEFAULT, |c| along(c, &[Tensor::argmin_keepdim])),
    ("cumsum", DEFAULT, |c| {
        let x = summand(c)?;
        let axis = c.axis("dim", &x)?;
        needs(x.dim(axis)? <= LONGEST_SCAN, "a cumsum in linear memory")?;
        one(x.cumsum(axis))
    }),
    ("sort", &["default", "stable"], |c| sort(c, true)),
    ("argsort", &["default", "stable"], |c| sort(c, false)),
];

type Whole = fn(&Tensor) -> candle_core::Result<Tensor>;
type Along = fn(&Tensor, usize) -> candle_core::Result<Tensor>;

/// The operand in the dtype of its sum, which for integers is i64 unless the call says.
fn summand(c: &Call) -> Result<Tensor> {
    let x = &c.value("self")?.tensor;
    let usual = if x.dtype().is_int() { DType::I64 } else { x.dtype() };
    Ok(x.to_dtype(c.optional("dtype", Call::dtype)?.unwrap_or(usual))?)
}

/// The reduction of `x` over `axes`, in the shape that `keepdim` asks for.
fn shaped(c: &Call, reduced: &Tensor, x: &Tensor, axes: &[usize]) -> Result<Vec<Value>> {
    let kept = c.flag("keepdim")?.then_some(1);
    let length = |(axis, &length)| if axes.contains(&axis) { kept } else { Some(length) };
    let shape: Vec<usize> = x.dims().iter().enumerate().filter_map(length).collect();
    one(indices_as_i64(reduced)?.reshape(shape))
}

/// candle's indices are u32, which PyTorch's ops never give.
fn indices_as_i64(x: &Tensor) -> candle_core::Result<Tensor> {
    x.to_dtype(if x.dtype() == DType::U32 { DType::I64 } else { x.dtype() })
}

fn extreme(c: &Call, whole: Whole, along: Along) -> Result<Vec<Value>> {
    let x = c.tensor("self")?;
    let axes = c.reduced(&x)?;
    let reduced = match axes.len() == x.rank() {
        true => whole(&x)?,
        false => axes.iter().try_fold(x.clone(), |x, &axis| along(&x, axis))?,
    };
    shaped(c, &reduced, &x, &axes)
}

/// One result for each function, over one axis or over all elements.
fn along(c: &Call, functions: &[Along]) -> Result<Vec<Value>> {
    let x = c.tensor("self")?;
    let mut results = Vec::new();
    for function in functions {
        results.extend(if c.has("dim") {
            let axis = c.axis("dim", &x)?;
            shaped(c, &function(&x, axis)?, &x, &[axis])?
        } else {
            shaped(c, &function(&x.flatten_all()?, 0)?, &x, &c.reduced(&x)?)?
        });
    }
    Ok(results)
}

fn sort(c: &Call, with_values: bool) -> Result<Vec<Value>> {
    let x = c.tensor("self")?;
    let (axis, is_ascending) = (c.axis("dim", &x)?, !c.flag("descending")?);
    let last = x.rank() - 1;
    let rows = if axis == last { x } else { x.transpose(axis, last)?.contiguous()? };
    let results = match with_values {
        true => <[Tensor; 2]>::from(rows.sort_last_dim(is_ascending)?).to_vec(),
        false => vec![rows.arg_sort_last_dim(is_ascending)?],
    };
    results.iter().map(|x| Ok(indices_as_i64(x)?.transpose(axis, last)?.into())).collect()
}
