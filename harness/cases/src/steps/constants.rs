//! Python's arithmetic on numbers, text and lists.

use twinsor_core::aten::Literal;
use twinsor_core::diagnostic::{Result, Span};

use super::value::{MAX_SIZE, Value, float, int, text, too_large, truth, tuple};
use crate::syntax::Number;

/// A bool counts as an integer.
pub fn number(value: &Value) -> Option<Number> {
    match *value {
        Value::Plain(Literal::Bool(value)) => Some(Number::Int(value.into())),
        Value::Plain(Literal::Int(value)) => Some(Number::Int(value)),
        Value::Plain(Literal::Float(value)) => Some(Number::Float(value)),
        _ => None,
    }
}

fn complex(value: &Value) -> Option<(f64, f64)> {
    match *value {
        Value::Plain(Literal::Complex(real, imaginary)) => Some((real, imaginary)),
        _ => number(value).map(|real| (real.to_f64(), 0.0)),
    }
}

pub fn unary(sign: &str, operand: &Value, span: &Span) -> Result<Value> {
    let value = match (sign, number(operand), complex(operand)) {
        ("+", Some(Number::Int(value)), _) => Some(int(value)),
        ("+", _, Some(_)) => Some(operand.clone()),
        ("-", Some(Number::Int(value)), _) => value.checked_neg().map(int),
        ("-", Some(Number::Float(value)), _) => Some(float(-value)),
        ("-", _, Some((real, imaginary))) => {
            Some(Value::Plain(Literal::Complex(-real, -imaginary)))
        }
        ("~", Some(Number::Int(value)), _) => Some(int(!value)),
        _ => None,
    };
    value.ok_or_else(|| span.error(format!("`{sign}` does not apply to {}", operand.noun())))
}

pub fn are_equal(a: &Value, b: &Value, span: &Span) -> Result<bool> {
    Ok(match (a.known(span)?.items(), b.known(span)?.items(), number(a), number(b)) {
        (Some(a), Some(b), ..) => {
            let mut pairs = a.iter().zip(&b).map(|(a, b)| are_equal(a, b, span));
            a.len() == b.len() && pairs.try_fold(true, |all, one| one.map(|one| all && one))?
        }
        (.., Some(Number::Int(a)), Some(Number::Int(b))) => a == b,
        (.., Some(a), Some(b)) => a.to_f64() == b.to_f64(),
        _ => match (a.literal(span)?, b.literal(span)?) {
            (Literal::Str(a), Literal::Str(b)) => {
                let dtype = twinsor_protocol::DType::parse;
                a == b || dtype(&a).is_some_and(|own| Some(own) == dtype(&b))
            }
            (a, b) => a == b,
        },
    })
}

pub fn binary(sign: &str, a: &Value, b: &Value, span: &Span) -> Result<Value> {
    let unfit = || span.error(format!("`{sign}` does not apply to {} and {}", a.noun(), b.noun()));
    let like = |model: &Value, items| {
        if let Value::List(_) = model { Value::List(items) } else { tuple(items) }
    };
    match (sign, a, b) {
        ("==" | "!=", ..) => Ok(truth(are_equal(a, b, span)? == (sign == "=="))),
        ("+", Value::Plain(Literal::Str(a)), Value::Plain(Literal::Str(b))) => {
            text(format!("{a}{b}")).bounded(span)
        }
        (
            "+",
            Value::List(first) | Value::Tuple(first, _),
            Value::List(rest) | Value::Tuple(rest, _),
        ) => like(a, [&first[..], rest].concat()).bounded(span),
        ("*", list @ (Value::List(items) | Value::Tuple(items, _)), times)
        | ("*", times, list @ (Value::List(items) | Value::Tuple(items, _))) => {
            let times = times.as_int().ok_or_else(unfit)?.max(0) as usize;
            if list.size().0.saturating_mul(times) > MAX_SIZE {
                return Err(too_large(span));
            }
            Ok(like(list, (0..times).flat_map(|_| items.clone()).collect()))
        }
        ("&" | "|" | "^", Value::Plain(Literal::Bool(a)), Value::Plain(Literal::Bool(b))) => {
            Ok(truth(whole(sign, (*a).into(), (*b).into()) == Some(1)))
        }
        _ => match (number(a).zip(number(b)), complex(a).zip(complex(b))) {
            (Some((a, b)), _) => numbers(sign, a, b, span),
            (_, Some(((a, b), (c, d)))) => {
                let (real, imaginary) = match sign {
                    "+" => (a + c, b + d),
                    "-" => (a - c, b - d),
                    "*" => (a * c - b * d, a * d + b * c),
                    "/" if d == 0.0 && c != 0.0 => (a / c, b / c),
                    _ => return Err(unfit().help("write the result, such as `1+2j`")),
                };
                Ok(Value::Plain(Literal::Complex(real, imaginary)))
            }
            _ => Err(unfit().help("pick one result first, as with `[0]` or `.values`")),
        },
    }
}

fn numbers(sign: &str, a: Number, b: Number, span: &Span) -> Result<Value> {
    let (x, y) = (a.to_f64(), b.to_f64());
    if (matches!(sign, "/" | "//" | "%") && y == 0.0) || (sign == "**" && x == 0.0 && y < 0.0) {
        return Err(span.error("this divides by zero").help("write `inf` or `nan` for those"));
    }
    let order = match (a, b) {
        (Number::Int(a), Number::Int(b)) => Some(a.cmp(&b)),
        _ => x.partial_cmp(&y),
    };
    let value = match (sign, a, b) {
        ("<", ..) => Some(truth(order.is_some_and(|order| order.is_lt()))),
        ("<=", ..) => Some(truth(order.is_some_and(|order| order.is_le()))),
        (">", ..) => Some(truth(order.is_some_and(|order| order.is_gt()))),
        (">=", ..) => Some(truth(order.is_some_and(|order| order.is_ge()))),
        (_, Number::Int(a), Number::Int(b)) if sign != "/" && (sign != "**" || b >= 0) => {
            whole(sign, a, b).map(int)
        }
        _ => real(sign, x, y).map(float),
    };
    value.ok_or_else(|| {
        let error = span.error(format!("`{sign}` gives no real number of 64 bits here"));
        error.help("a float such as `2.0` reaches further than an integer")
    })
}

fn whole(sign: &str, a: i64, b: i64) -> Option<i64> {
    // Rust rounds a quotient towards zero, and Python down.
    let is_rounded_up = || a.checked_rem(b).is_some_and(|rest| rest != 0 && (rest < 0) != (b < 0));
    match sign {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => Some(a.checked_div(b)? - i64::from(is_rounded_up())),
        "%" => Some(a.wrapping_rem(b) + if is_rounded_up() { b } else { 0 }),
        "**" => a.checked_pow(b.try_into().ok()?),
        "&" => Some(a & b),
        "|" => Some(a | b),
        "^" => Some(a ^ b),
        "<<" => (0..64).contains(&b).then(|| i128::from(a) << b)?.try_into().ok(),
        ">>" => (b >= 0).then(|| a >> b.min(63)),
        _ => None,
    }
}

fn real(sign: &str, x: f64, y: f64) -> Option<f64> {
    let rest = match x % y {
        0.0 => 0f64.copysign(y),
        rest if (rest < 0.0) != (y < 0.0) => rest + y,
        rest => rest,
    };
    match sign {
        "+" => Some(x + y),
        "-" => Some(x - y),
        "*" => Some(x * y),
        "/" => Some(x / y),
        "//" => Some(((x - rest) / y).round()),
        "%" => Some(rest),
        // The same on every platform, as the golden's key must be.
        "**" if y == 0.5 && x > 0.0 => Some(x.sqrt()),
        "**" => Some(libm::pow(x, y)).filter(|power| !power.is_nan() || x.is_nan() || y.is_nan()),
        _ => None,
    }
}
