//! Elementwise ops and activations.

use twinsor_protocol::Step;
use twinsor_tensor::{Result, Tensor, Value, result_type};

use super::{Args, Found, one, reject};

/// The library's methods that have the names of their ops.
macro_rules! by_name {
    ($op:expr; $($name:ident)*) => {
        match $op {
            $(stringify!($name) => Some(Tensor::$name),)*
            _ => None,
        }
    };
}

fn unary(op: &str) -> Option<fn(&Tensor) -> Result<Tensor>> {
    by_name!(op;
        abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp exp2 expm1 floor
        hardsigmoid hardswish isfinite isinf isnan log log10 log1p log2 log_sigmoid logical_not
        mish neg reciprocal relu rsqrt sigmoid sign silu sin sinh sqrt square tan tanh trunc
    )
}

fn binary(op: &str) -> Option<fn(&Tensor, Value) -> Result<Tensor>> {
    by_name!(op;
        atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign eq
        floor_divide fmod ge gt le logical_and logical_or logical_xor lt maximum minimum mul ne
        remainder
    )
}

pub(super) fn call(op: &str, args: &Args) -> Found {
    if let Some(function) = unary(op) {
        return one(function(args.this()?));
    }
    if let Some(function) = binary(op) {
        return one(match (args.value("self")?, args.value("other")?) {
            (Value::Tensor(x), other) => function(&x, other),
            (Value::Scalar(number), _) if op == "remainder" => {
                args.get("other")?.remainder_of(number)
            }
            (number, other) => {
                let x = args.get("other")?.tensor_from(&number, result_type(&[&number, &other]))?;
                function(&x, other)
            }
        });
    }
    one(match op {
        "add" | "sub" | "rsub" => {
            let (this, other) = (args.value("self")?, args.value("other")?);
            let operands = if op == "rsub" { [other, this] } else { [this, other] };
            args.this()?.add_scaled(operands, args.scalar("alpha")?, op != "add")
        }
        "div" => match args.maybe("rounding_mode", Args::text)? {
            None => args.this()?.div(args.value("other")?),
            Some("trunc") => args.this()?.trunc_divide(args.value("other")?),
            Some("floor") => args.this()?.floor_divide(args.value("other")?),
            Some(mode) => return reject(format!("there is no rounding mode `{mode}`")),
        },
        "pow" => match args.value("self")? {
            Value::Tensor(base) => base.pow(args.value("exponent")?),
            Value::Scalar(base) => args.get("exponent")?.power_of(base),
        },
        "max" if args.has("other") => args.this()?.maximum(args.get("other")?),
        "min" if args.has("other") => args.this()?.minimum(args.get("other")?),
        "hypot" => args.this()?.hypot(args.get("other")?),
        "logaddexp" => args.this()?.logaddexp(args.get("other")?),
        "round" => args.this()?.round_to(args.optional("decimals", Step::int)?.unwrap_or(0)),
        "lerp" => args.this()?.lerp(args.get("end")?, args.value("weight")?),
        "addcmul" | "addcdiv" => {
            let (a, b, value) = (args.get("tensor1")?, args.get("tensor2")?, args.scalar("value")?);
            let this = args.this()?;
            if op == "addcmul" { this.addcmul(a, b, value) } else { this.addcdiv(a, b, value) }
        }
        "clamp" | "clamp_min" | "clamp_max" => {
            args.this()?.clamp(args.maybe("min", Args::value)?, args.maybe("max", Args::value)?)
        }
        "where" if args.has("self") => {
            args.get("condition")?.choose(args.value("self")?, args.value("other")?)
        }
        "masked_fill" => args.this()?.masked_fill(args.get("mask")?, args.value("value")?),

        "leaky_relu" => args.this()?.leaky_relu(args.number("negative_slope")?),
        "elu" => {
            let (alpha, scale) = (args.number("alpha")?, args.number("scale")?);
            args.this()?.elu(alpha, scale, args.number("input_scale")?)
        }
        "gelu" => match args.text("approximate")? {
            "none" => args.this()?.gelu(),
            "tanh" => args.this()?.gelu_tanh(),
            other => return reject(format!("there is no approximation `{other}`")),
        },
        "softplus" => args.this()?.softplus(args.number("beta")?, args.number("threshold")?),
        "hardtanh" => args.this()?.hardtanh(args.scalar("min_val")?, args.scalar("max_val")?),
        "relu6" => args.this()?.hardtanh(0, 6),
        "_softmax" | "_log_softmax" if args.flag("half_to_float")? => {
            return args.decline("half_to_float");
        }
        "softmax" | "_softmax" => args.this_as_dtype()?.softmax(args.int("dim")?),
        "log_softmax" | "_log_softmax" => args.this_as_dtype()?.log_softmax(args.int("dim")?),
        _ => return Ok(None),
    })
}
