//! Values as they are typed, and what a parameter's type makes of them.

use twinsor_protocol::{Arg, DType};

use super::schema::{Kind, Param, Type};
use crate::element::dtype_names;

/// A name with this ending stands for all the items of a returned list, until the oracle has
/// counted them.
pub const ALL_ITEMS: &str = ".*";

const MEMORY_FORMATS: [&str; 4] =
    ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"];

/// A value as typed, before a parameter's type gives it its meaning.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The real part, and the imaginary one.
    Complex(f64, f64),
    /// Text in quotes, or a bare word such as `f16` or `torch.channels_last`.
    Str(String),
    Tensor(String),
    /// All the items of a list that an earlier step returned under this name.
    Tensors(String),
    List(Vec<Literal>),
    /// In a custom op's reference, a parameter that is no tensor, or what is worked out from one.
    Parameter(String, Type),
}

/// `value` in the form that `ty` has on the wire. Each change of form adds to `cost`.
pub fn convert(value: &Literal, param: &Param, ty: Type, cost: &mut usize) -> Option<Arg> {
    if *value == Literal::None {
        return ty.is_optional.then_some(Arg::None);
    }
    if let Literal::Parameter(name, own) = value
        && own.list.is_some() == ty.list.is_some()
    {
        let is_widened = match (own.kind, ty.kind) {
            (Kind::Int | Kind::Float | Kind::Bool, Kind::Scalar) => false,
            (Kind::Int | Kind::Scalar, Kind::Float) => true,
            (Kind::Str, Kind::Int) if param.name == "reduction" => false,
            (own, wanted) if own == wanted => false,
            _ => return None,
        };
        *cost += usize::from(is_widened);
        // The oracle looks it up by name, as it does a tensor.
        return Some(Arg::Tensor(name.clone()));
    }
    if let Some(list) = ty.list {
        let item = Type { kind: ty.kind, is_optional: list.has_optional_items, list: None };
        return Some(Arg::List(match value {
            Literal::List(items) => {
                let items = items.iter().map(|value| convert(value, param, item, cost));
                let items: Vec<_> = items.collect::<Option<_>>()?;
                // Only kernel sizes and the like repeat; some schemas give `dim` a length too.
                match (&items[..], list.length) {
                    ([one], Some(length)) if !param.name.starts_with("dim") => {
                        vec![one.clone(); length]
                    }
                    _ => items,
                }
            }
            Literal::Tensors(name) if ty.kind == Kind::Tensor => {
                vec![Arg::Tensor(format!("{name}{ALL_ITEMS}"))]
            }
            _ if ty.kind == Kind::Tensor => return None,
            _ => {
                *cost += 2;
                let length = list.length.filter(|_| !param.name.starts_with("dim"));
                vec![convert(value, param, item, cost)?; length.unwrap_or(1)]
            }
        }));
    }
    let mut converted = |arg| {
        *cost += 1;
        arg
    };
    Some(match (ty.kind, value) {
        (Kind::Tensor, Literal::Tensor(name)) => Arg::Tensor(name.clone()),
        (Kind::Bool, &Literal::Bool(value)) => Arg::Bool(value),
        (Kind::Int, &Literal::Int(value)) => Arg::Int(value),
        (Kind::Float, &Literal::Float(value)) => Arg::Float(value),
        (Kind::Float, &Literal::Int(value)) => converted(Arg::Float(value as f64)),
        (Kind::Scalar, &Literal::Bool(value)) => Arg::Bool(value),
        (Kind::Scalar, &Literal::Int(value)) => Arg::Int(value),
        (Kind::Scalar, &Literal::Float(value)) => Arg::Float(value),
        (Kind::Scalar, &Literal::Complex(re, im)) => Arg::Complex(re, im),
        (Kind::Str, Literal::Str(text)) => Arg::Str(text.clone()),
        (Kind::Int, Literal::Str(text)) if param.name == "reduction" => Arg::Int(reduction(text)?),
        (Kind::DType, Literal::Str(text)) => Arg::DType(DType::parse(text)?),
        (Kind::MemoryFormat, Literal::Str(text)) => {
            let name = text.strip_prefix("torch.").unwrap_or(text);
            MEMORY_FORMATS.contains(&name).then(|| Arg::MemoryFormat(name.into()))?
        }
        _ => return None,
    })
}

pub fn describe(param: &Param) -> String {
    let one = match param.ty.kind {
        Kind::Tensor => "a tensor".into(),
        Kind::Int if param.name == "reduction" => r#""none", "mean" or "sum""#.into(),
        Kind::Int => "an integer".into(),
        Kind::Float | Kind::Scalar => "a number".into(),
        Kind::Bool => "True or False".into(),
        Kind::Str => "text in quotes".into(),
        Kind::DType => format!("a dtype ({})", dtype_names().join(", ")),
        Kind::MemoryFormat => format!("one of {}", MEMORY_FORMATS.join(", ")),
        Kind::Other => return "left out: a runner chooses its own device and storage".into(),
    };
    if param.ty.list.is_some() { format!("a list, each item {one}") } else { one }
}

/// A loss's `reduction` as its integer.
fn reduction(name: &str) -> Option<i64> {
    ["none", "mean", "sum"].iter().position(|known| *known == name).map(|at| at as i64)
}
