//! The casts from and to 8-bit floats. They work on bits, so no device's rounding or flushing counts.

use twinsor_protocol::{Encoding, Format};

use crate::backend::MapOp::{Add, And, Eq, Lt, Max, Min, Or, Shl, Shr, Sub, Where};
use crate::backend::{Class, MapOp};
use crate::primitives::map;
use crate::{DType, Layout, Result, Tensor, Value};

/// The bits of an `f32`'s fraction, its exponent's bias, and its infinity.
const FRACTION: i64 = 23;
const BIAS: i64 = 127;
const INFINITY: i64 = 0xFF << FRACTION;

fn format(dtype: DType) -> Format {
    dtype.format().expect("fp8 is a float")
}

/// `x` as `f32`, from a table of all codes.
pub(crate) fn decode(x: &Tensor) -> Result<Tensor> {
    let values: Vec<_> = (0..=255).map(|code| format(x.dtype()).from_byte(code) as f32).collect();
    let table = Tensor::from_f32(x.device(), &[values.len()], &values)?;
    let codes = x.reinterpret(DType::U8).copied("to", DType::I64)?.reshape_to(&[x.count()])?;
    let flat = table.take("to", 0, &codes, 0.into())?;
    Ok(flat.with_layout(Layout::contiguous(x.shape(), flat.layout.offset)))
}

/// The codes of `x` in `dtype`. As in PyTorch, it is an `f32` first.
pub(crate) fn encode(x: &Tensor, dtype: DType) -> Result<Value> {
    let format = format(dtype);
    let code_of = |value: f64| Value::from(i64::from(format.to_byte(value)));
    let bits = Value::from(x.detach().to(DType::F32)?.reinterpret(DType::I32));
    let size = with(And, &bits, i64::from(i32::MAX))?;
    if format.encoding == Encoding::Unsigned {
        let half = 1 << (FRACTION - 1);
        let nearest = with(Shr, &with(Add, &size, half)?, FRACTION)?;
        let code = choose(&with(Lt, &size, half + 1)?, &0.into(), &nearest)?;
        return with(Min, &code, code_of(f64::NAN));
    }
    // What is too large has the code of the greatest number, or the next.
    let code = with(Min, &nearest(&size, format)?, code_of(f64::INFINITY))?;
    let code = choose(&with(Lt, &size, INFINITY + 1)?, &code, &code_of(f64::NAN))?;
    let signed = with(Or, &code, with(And, &with(Shr, &bits, 24)?, 0x80)?)?;
    match format.encoding {
        Encoding::UnsignedZero => choose(&with(Eq, &code, 0)?, &code, &signed),
        _ => Ok(signed),
    }
}

/// The code nearest to the bits `size` of an `f32`, ties to even, if the codes had no end.
fn nearest(size: &Value, format: Format) -> Result<Value> {
    let (least, digits) =
        (i64::from(format.min_exponent()) + BIAS, i64::from(format.fraction_bits));
    // With the least normal number at 1. A subnormal `f32` is far too small for its hidden bit to count.
    let exponent = with(Sub, &with(Shr, size, FRACTION)?, least - 1)?;
    let normal = with(Max, &exponent, 1)?;
    let significand = with(Or, &with(And, size, (1 << FRACTION) - 1)?, 1 << FRACTION)?;
    let cut = with(Min, &with(Add, &with(Sub, &normal, &exponent)?, FRACTION - digits)?, 30)?;
    let below_half = with(Shr, &(((1 << 30) - 1).into()), with(Sub, &31.into(), &cut)?)?;
    let is_odd = with(And, &with(Shr, &significand, &cut)?, 1)?;
    let steps = with(Shr, &with(Add, &with(Add, &significand, below_half)?, is_odd)?, cut)?;
    with(Add, &with(Shl, &with(Sub, &normal, 1)?, digits)?, steps)
}

fn with(op: MapOp, a: &Value, b: impl Into<Value>) -> Result<Value> {
    map("to", op, Class::Int, &[a, &b.into()], DType::I64).map(Value::from)
}

fn choose(condition: &Value, then: &Value, otherwise: &Value) -> Result<Value> {
    map("to", Where, Class::Int, &[condition, then, otherwise], DType::I64).map(Value::from)
}
