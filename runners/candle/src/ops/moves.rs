//! Views, copies, indexing and new tensors.

use candle_core::{DType, Device, Tensor};

use super::{DEFAULT, Op, one};
use crate::call::{Call, size};
use crate::error::{Result, invalid, needs};
use crate::transfer::Value;

pub const OPS: &[Op] = &[
    ("clone", DEFAULT, |c| one(c.tensor("self")?.copy())),
    ("contiguous", DEFAULT, |c| one(c.tensor("self")?.contiguous())),
    ("detach", DEFAULT, |c| one(Ok(c.tensor("self")?.detach()))),
    ("reshape", DEFAULT, |c| reshape(&c.tensor("self")?, &c.ints("shape")?)),
    ("view", DEFAULT, |c| {
        let x = c.tensor("self")?;
        needs(x.is_contiguous(), "a reshape that never copies")?;
        reshape(&x, &c.ints("size")?)
    }),
    ("flatten", &["using_ints"], |c| {
        let x = c.tensor("self")?;
        one(x.flatten(c.axis("start_dim", &x)?, c.axis("end_dim", &x)?))
    }),
    ("squeeze", &["dim"], |c| {
        let x = c.tensor("self")?;
        one(x.squeeze(c.axis("dim", &x)?))
    }),
    ("unsqueeze", DEFAULT, |c| {
        let x = c.tensor("self")?;
        one(x.unsqueeze(c.new_axis("dim", &x)?))
    }),
    ("t", DEFAULT, |c| {
        let x = c.tensor("self")?;
        needs(x.rank() >= 2, "a transpose of fewer than two axes")?;
        one(x.t())
    }),
    ("transpose", &["int"], |c| {
        let x = c.tensor("self")?;
        one(x.transpose(c.axis("dim0", &x)?, c.axis("dim1", &x)?))
    }),
    ("permute", DEFAULT, |c| {
        let x = c.tensor("self")?;
        one(x.permute(c.axes("dims", &x)?))
    }),
    ("expand", DEFAULT, expand),
    ("narrow", DEFAULT, |c| {
        let (x, start, length) = (c.tensor("self")?, c.int("start")?, c.size("length")?);
        let axis = c.axis("dim", &x)?;
        one(x.narrow(axis, size(from_end(start, x.dim(axis)?))?, length))
    }),
    ("select", &["int"], |c| {
        let (x, index) = (c.tensor("self")?, c.int("index")?);
        let axis = c.axis("dim", &x)?;
        one(x.get_on_dim(axis, size(from_end(index, x.dim(axis)?))?))
    }),
    ("slice", &["Tensor"], slice),
    ("chunk", DEFAULT, |c| {
        let x = c.tensor("self")?;
        let (count, axis) = (c.size("chunks")?, c.axis("dim", &x)?);
        // candle's parts are as even as can be, where PyTorch leaves only the last one short.
        let length = x.dims()[axis];
        let is_even = count == 0 || length % count == 0 || length % count == count - 1;
        needs(length > 0 && (is_even || length < count), "PyTorch's lengths of chunks")?;
        Ok(x.chunk(count, axis)?.into_iter().map(Value::from).collect())
    }),
    ("cat", DEFAULT, |c| {
        let parts = parts(c)?;
        // PyTorch skips a tensor of shape [0] beside any others.
        let is_skipped = |x: &Tensor| x.dims() == [0] && parts.iter().any(|x| x.rank() != 1);
        needs(!parts.iter().any(is_skipped), "a rule for empty vectors in cat")?;
        one(Tensor::cat(&parts, c.axis("dim", &parts[0])?))
    }),
    ("stack", DEFAULT, |c| {
        let parts = parts(c)?;
        one(Tensor::stack(&parts, c.new_axis("dim", &parts[0])?))
    }),
    ("repeat", DEFAULT, |c| one(c.tensor("self")?.repeat(c.sizes("repeats")?))),
    ("flip", DEFAULT, |c| {
        let x = c.tensor("self")?;
        one(x.flip(&c.axes("dims", &x)?))
    }),
    ("roll", DEFAULT, |c| {
        let mut x = c.tensor("self")?;
        let (shifts, axes) = (c.ints("shifts")?, c.axes("dims", &x)?);
        c.heeds("dims", !axes.is_empty() && axes.len() == shifts.len())?;
        for (shift, axis) in shifts.into_iter().zip(axes) {
            c.heeds("shifts", i32::try_from(shift).is_ok())?;
            x = x.roll(shift as i32, axis)?;
        }
        one(Ok(x))
    }),
    ("constant_pad_nd", DEFAULT, pad),
    ("pad", DEFAULT, pad),
    ("index_select", DEFAULT, |c| {
        let x = c.tensor("self")?;
        one(x.index_select(&positions(c)?, c.axis("dim", &x)?))
    }),
    ("gather", DEFAULT, |c| {
        let x = c.tensor("self")?;
        one(x.gather(&positions(c)?, c.axis("dim", &x)?))
    }),
    ("scatter", &["src", "value"], |c| {
        let (x, index) = (c.tensor("self")?, positions(c)?);
        let source = match c.has("src") {
            true => c.tensor("src")?,
            false => c.operand("value", x.dtype())?.broadcast_as(index.shape())?.contiguous()?,
        };
        one(x.scatter(&index, &source, c.axis("dim", &x)?))
    }),
    ("scatter_add", DEFAULT, |c| {
        let x = c.tensor("self")?;
        one(x.scatter_add(&positions(c)?, &c.tensor("src")?, c.axis("dim", &x)?))
    }),
    ("zeros", DEFAULT, |c| {
        one(Tensor::zeros(c.sizes("size")?, dtype(c, DType::F32)?, &Device::Cpu))
    }),
    ("ones", DEFAULT, |c| one(Tensor::ones(c.sizes("size")?, dtype(c, DType::F32)?, &Device::Cpu))),
    ("zeros_like", DEFAULT, |c| {
        c.without("dtype")?;
        one(c.tensor("self")?.zeros_like())
    }),
    ("ones_like", DEFAULT, |c| {
        c.without("dtype")?;
        one(c.tensor("self")?.ones_like())
    }),
    ("arange", &["default", "start", "start_step"], arange),
];

pub fn index(c: &Call, key: &str) -> Result<Tensor> {
    let index = c.tensor(key)?;
    c.heeds(key, index.dtype() == DType::I64)?;
    Ok(index)
}

/// The index of an op that works along an axis.
fn positions(c: &Call) -> Result<Tensor> {
    let index = index(c, "index")?;
    needs(index.rank() > 0, "an axis for 0-d tensors")?;
    Ok(index)
}

fn dtype(c: &Call, usual: DType) -> Result<DType> {
    Ok(c.optional("dtype", Call::dtype)?.unwrap_or(usual))
}

fn from_end(index: i64, length: usize) -> i64 {
    if index < 0 { index + length as i64 } else { index }
}

fn parts(c: &Call) -> Result<Vec<Tensor>> {
    let parts = c.tensors("tensors")?;
    let first = parts.first().ok_or_else(|| invalid("there is nothing to join"))?;
    needs(parts.iter().all(|x| x.dtype() == first.dtype()), "type promotion")?;
    Ok(parts)
}

/// candle writes a -1 as `()` in a tuple, which a list of any length cannot be.
fn reshape(x: &Tensor, shape: &[i64]) -> Result<Vec<Value>> {
    let known = shape.iter().filter(|&&length| length != -1).map(|&length| size(length));
    let known = known.collect::<Result<Vec<_>>>()?;
    let hole = match shape.len() - known.len() {
        0 => Some(0),
        1 => x.elem_count().checked_div(known.iter().product()),
        _ => None,
    };
    let hole = hole.ok_or_else(|| invalid("the -1 could be any length"))?;
    one(x.reshape(shape.iter().map(|&n| usize::try_from(n).unwrap_or(hole)).collect::<Vec<_>>()))
}

fn expand(c: &Call) -> Result<Vec<Value>> {
    let (x, mut shape) = (c.tensor("self")?, c.ints("size")?);
    for (wanted, &own) in shape.iter_mut().rev().zip(x.dims().iter().rev()) {
        if *wanted == -1 {
            *wanted = own as i64;
        }
    }
    one(x.expand(shape.into_iter().map(size).collect::<Result<Vec<_>>>()?))
}

fn slice(c: &Call) -> Result<Vec<Value>> {
    c.fixed("step", 1.0)?;
    let (start, end) = (c.optional("start", Call::int)?, c.optional("end", Call::int)?);
    let x = c.tensor("self")?;
    let axis = c.axis("dim", &x)?;
    let length = x.dim(axis)?;
    let bound = |index: i64| from_end(index, length).clamp(0, length as i64) as usize;
    let (start, end) = (start.map_or(0, bound), end.map_or(length, bound));
    one(x.narrow(axis, start, end.saturating_sub(start)))
}

fn pad(c: &Call) -> Result<Vec<Value>> {
    c.fixed("value", 0.0)?;
    let (mut x, widths) = (c.tensor("self")?, c.sizes("pad")?);
    let mode = c.text("mode").unwrap_or("constant");
    if widths.len() % 2 != 0 || widths.len() / 2 > x.rank() {
        return Err(invalid("the widths do not fit the axes"));
    }
    // PyTorch repeats edges only beside an axis of channels, and perhaps one of batches.
    let has_channels = matches!(x.rank() - widths.len() / 2, 1 | 2) && !c.has("value");
    c.heeds("mode", mode == "constant" || (mode == "replicate" && has_channels))?;
    for (axis, pair) in (0..x.rank()).rev().zip(widths.chunks(2)) {
        x = match mode {
            "constant" => x.pad_with_zeros(axis, pair[0], pair[1])?,
            _ => x.pad_with_same(axis, pair[0], pair[1])?,
        };
    }
    one(Ok(x))
}

fn arange(c: &Call) -> Result<Vec<Value>> {
    let is_whole = ["start", "end", "step"].iter().all(|key| !c.has(key) || c.is_integer(key));
    let dtype = dtype(c, if is_whole { DType::I64 } else { DType::F32 })?;
    if is_whole && dtype == DType::I64 {
        let (start, step) = (c.optional("start", Call::int)?, c.optional("step", Call::int)?);
        let (start, end, step) = (start.unwrap_or(0), c.int("end")?, step.unwrap_or(1));
        return one(Tensor::arange_step(start, end, step, &Device::Cpu));
    }
    c.heeds("dtype", matches!(dtype, DType::F32 | DType::F64))?;
    let (start, step) = (c.optional("start", Call::number)?, c.optional("step", Call::number)?);
    let (start, end, step) = (start.unwrap_or(0.0), c.number("end")?, step.unwrap_or(1.0));
    // candle adds the step until it reaches the end. One that rounds away would fill the memory.
    let epsilon = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    c.heeds("step", step == 0.0 || step.abs() > start.abs().max(end.abs()) * epsilon)?;
    one(match dtype {
        DType::F32 => Tensor::arange_step(start as f32, end as f32, step as f32, &Device::Cpu),
        _ => Tensor::arange_step(start, end, step, &Device::Cpu),
    })
}
