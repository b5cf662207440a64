//! Functions of each element, casts and selections.

use candle_core::op::CmpOp;
use candle_core::{Module, Tensor};
use candle_nn::{Activation, ops};

use super::{DEFAULT, Op, one};
use crate::call::Call;
use crate::error::{Result, invalid, needs};
use crate::transfer::Value;

const BOTH: &[&str] = &["Tensor", "Scalar"];
const BOUNDS: &[&str] = &["default", "Tensor"];

pub const OPS: &[Op] = &[
    ("abs", DEFAULT, |c| one(c.tensor("self")?.abs())),
    ("neg", DEFAULT, |c| one(c.tensor("self")?.neg())),
    ("sign", DEFAULT, |c| one(c.tensor("self")?.sign())),
    ("square", DEFAULT, |c| one(c.tensor("self")?.sqr())),
    ("floor", DEFAULT, |c| one(c.tensor("self")?.floor())),
    ("ceil", DEFAULT, |c| one(c.tensor("self")?.ceil())),
    ("round", DEFAULT, |c| one(c.tensor("self")?.round())),
    ("exp", DEFAULT, |c| one(c.float("self")?.exp())),
    ("log", DEFAULT, |c| one(c.float("self")?.log())),
    ("sin", DEFAULT, |c| one(c.float("self")?.sin())),
    ("cos", DEFAULT, |c| one(c.float("self")?.cos())),
    ("tanh", DEFAULT, |c| one(c.float("self")?.tanh())),
    ("erf", DEFAULT, |c| one(c.float("self")?.erf())),
    ("sqrt", DEFAULT, |c| one(c.float("self")?.sqrt())),
    ("reciprocal", DEFAULT, |c| one(c.float("self")?.recip())),
    ("relu", DEFAULT, |c| one(c.tensor("self")?.relu())),
    ("relu6", DEFAULT, |c| one(Activation::Relu6.forward(&c.tensor("self")?))),
    ("silu", DEFAULT, |c| one(c.float("self")?.silu())),
    ("sigmoid", DEFAULT, |c| one(ops::sigmoid(&c.float("self")?))),
    ("mish", DEFAULT, |c| one(ops::mish(&c.float("self")?))),
    ("hardsigmoid", DEFAULT, |c| one(ops::hard_sigmoid(&c.float("self")?))),
    ("hardswish", DEFAULT, |c| one(Activation::HardSwish.forward(&c.float("self")?))),
    ("gelu", DEFAULT, |c| match (c.float("self")?, c.text("approximate")) {
        (x, Some("none")) => one(x.gelu_erf()),
        (x, Some("tanh")) => one(x.gelu()),
        _ => Err(invalid("no such approximation")),
    }),
    ("elu", DEFAULT, |c| {
        c.fixed("scale", 1.0)?;
        c.fixed("input_scale", 1.0)?;
        one(c.float("self")?.elu(c.number("alpha")?))
    }),
    ("leaky_relu", DEFAULT, |c| {
        one(ops::leaky_relu(&c.float("self")?, c.number("negative_slope")?))
    }),
    ("add", BOTH, |c| arithmetic(c, Tensor::broadcast_add, |x, number| x + number)),
    ("sub", BOTH, |c| arithmetic(c, Tensor::broadcast_sub, |x, number| x - number)),
    ("rsub", BOTH, |c| arithmetic(c, |x, y| y.broadcast_sub(x), |x, number| number - x)),
    ("mul", BOTH, |c| arithmetic(c, Tensor::broadcast_mul, |x, number| x * number)),
    ("div", &["Tensor", "Scalar", "Tensor_mode", "Scalar_mode"], divide),
    ("pow", &["Tensor_Tensor", "Tensor_Scalar"], |c| match c.is_tensor("exponent") {
        true => binary(c, &c.float("self")?, "exponent", Tensor::broadcast_pow),
        false => one(c.float("self")?.powf(c.number("exponent")?)),
    }),
    ("maximum", DEFAULT, |c| binary(c, &c.tensor("self")?, "other", Tensor::broadcast_maximum)),
    ("minimum", DEFAULT, |c| binary(c, &c.tensor("self")?, "other", Tensor::broadcast_minimum)),
    ("clamp", BOUNDS, |c| clamp(c, "min", "max")),
    ("clamp_min", BOUNDS, |c| clamp(c, "min", "max")),
    ("clamp_max", BOUNDS, |c| clamp(c, "min", "max")),
    ("hardtanh", DEFAULT, |c| clamp(c, "min_val", "max_val")),
    ("eq", BOTH, |c| compare(c, CmpOp::Eq)),
    ("ne", BOTH, |c| compare(c, CmpOp::Ne)),
    ("lt", BOTH, |c| compare(c, CmpOp::Lt)),
    ("le", BOTH, |c| compare(c, CmpOp::Le)),
    ("gt", BOTH, |c| compare(c, CmpOp::Gt)),
    ("ge", BOTH, |c| compare(c, CmpOp::Ge)),
    ("where", &["self", "ScalarSelf", "ScalarOther"], |c| {
        let dtype = c.tensor(if c.is_tensor("self") { "self" } else { "other" })?.dtype();
        select(c.mask("condition")?, c.operand("self", dtype)?, c.operand("other", dtype)?)
    }),
    ("masked_fill", BOTH, |c| {
        let (x, mask) = (c.tensor("self")?, c.mask("mask")?);
        let value = c.operand("value", x.dtype())?;
        value.shape().dims0()?;
        select(mask, value, x)
    }),
    ("to", &["dtype", "dtype_layout"], |c| {
        let Value { tensor, is_mask, .. } = c.value("self")?;
        needs(c.has("dtype") || !is_mask, "the dtype bool")?;
        one(tensor.to_dtype(c.optional("dtype", Call::dtype)?.unwrap_or(tensor.dtype())))
    }),
];

type Binary = fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>;
type WithNumber = fn(&Tensor, f64) -> candle_core::Result<Tensor>;

fn binary(c: &Call, x: &Tensor, other: &str, function: Binary) -> Result<Vec<Value>> {
    one(function(x, &c.operand(other, x.dtype())?))
}

fn arithmetic(c: &Call, with_tensor: Binary, with_number: WithNumber) -> Result<Vec<Value>> {
    // PyTorch also minds the kind of number that `alpha` is.
    c.heeds("alpha", !c.has("alpha") || (c.is_integer("alpha") && c.int("alpha")? == 1))?;
    let x = c.tensor("self")?;
    match c.is_tensor("other") {
        true => binary(c, &x, "other", with_tensor),
        false => one(with_number(&x, c.scalar("other", x.dtype())?)),
    }
}

/// candle's division is true for floats, and truncates integers.
fn divide(c: &Call) -> Result<Vec<Value>> {
    let dtype = c.tensor("self")?.dtype();
    match c.text("rounding_mode") {
        None => needs(dtype.is_float(), "type promotion")?,
        Some(mode) => c.heeds("rounding_mode", mode == "trunc" && dtype.is_int())?,
    }
    arithmetic(c, Tensor::broadcast_div, |x, number| x / number)
}

/// `Tensor::clamp` is these two calls, but wants both bounds and does not broadcast.
fn clamp(c: &Call, min: &str, max: &str) -> Result<Vec<Value>> {
    let mut x = c.tensor("self")?;
    if !c.has(min) && !c.has(max) {
        return Err(invalid("there is no bound"));
    }
    if c.has(min) {
        x = x.broadcast_maximum(&c.operand(min, x.dtype())?)?;
    }
    if c.has(max) {
        x = x.broadcast_minimum(&c.operand(max, x.dtype())?)?;
    }
    Ok(vec![x.into()])
}

fn compare(c: &Call, op: CmpOp) -> Result<Vec<Value>> {
    let x = c.tensor("self")?;
    let other = c.operand("other", x.dtype())?;
    let [x, other] = broadcast([x, other])?;
    Ok(vec![Value { is_mask: true, ..x.cmp(&other, op)?.into() }])
}

fn select(mask: Tensor, on_true: Tensor, on_false: Tensor) -> Result<Vec<Value>> {
    let [mask, on_true, on_false] = broadcast([mask, on_true, on_false])?;
    one(mask.where_cond(&on_true, &on_false))
}

fn broadcast<const N: usize>(mut tensors: [Tensor; N]) -> Result<[Tensor; N]> {
    let mut shape = tensors[0].shape().clone();
    for tensor in &tensors {
        shape = shape.broadcast_shape_binary_op(tensor.shape(), "broadcast")?;
    }
    for tensor in tensors.iter_mut().filter(|tensor| *tensor.shape() != shape) {
        *tensor = tensor.broadcast_as(&shape)?;
    }
    Ok(tensors)
}
