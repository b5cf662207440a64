//! The elements of an input that gives only its shape.

use twinsor_protocol::DType;

use super::Random;
use crate::doc::{Node, Result, Table};
use crate::element::{Format, Number, integer_range};

/// Each fill's name and its own keys.
pub const FILLS: [(&str, &[&str]); 13] = [
    ("normal", &["mean", "std"]),
    ("uniform", &["low", "high"]),
    ("const", &["value"]),
    ("ramp", &["start"]),
    ("mixed", &[]),
    ("edge", &[]),
    ("extreme", &[]),
    ("tiny", &[]),
    ("huge", &[]),
    ("integers", &["low", "high"]),
    ("log_uniform", &["low", "high"]),
    ("choice", &["from"]),
    ("shuffled", &["start"]),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    Normal {
        mean: f64,
        std: f64,
    },
    Uniform {
        low: f64,
        high: f64,
    },
    Const(Number),
    Ramp {
        start: i64,
    },
    Mixed,
    /// Whole numbers in `low..high`.
    Integers {
        low: i64,
        high: i64,
    },
    /// Either sign, with magnitudes spread evenly over the exponents.
    LogUniform {
        low: f64,
        high: f64,
    },
    /// Every value once if there is room, in random places among random repeats.
    Choice(Vec<Number>),
    /// A ramp in random order: no ties.
    Shuffled {
        start: i64,
    },
}

impl Fill {
    /// The fill that [`FILLS`] calls `name`, with its keys read from `table`.
    pub fn parse(name: &str, table: &Table, dtype: DType) -> Result<Self> {
        let format = Format::of(dtype);
        let float = |key, default| {
            let finite = |node: &Node| {
                Some(node.number()?.to_f64())
                    .filter(|v| v.is_finite())
                    .ok_or_else(|| node.expected("a finite number"))
            };
            Ok(table.read(key, finite)?.unwrap_or(default))
        };
        let whole = |key, default| Ok(table.read(key, whole_number)?.unwrap_or(default));
        let ordered = |is_ordered: bool, fill| match table.get("high").or(table.get("low")) {
            Some(node) if !is_ordered => Err(node.span.error("`low` must be less than `high`")),
            _ => Ok(fill),
        };
        let (least, most) = integer_range(dtype);
        Ok(match (name, format) {
            ("normal", _) => {
                let spread = if format.is_some() || dtype == DType::Bool { 1.0 } else { 10.0 };
                let std = table.read("std", Node::amount)?.unwrap_or(spread);
                Self::Normal { mean: float("mean", 0.0)?, std }
            }
            ("uniform", Some(_)) => {
                let (low, high) = (float("low", 0.0)?, float("high", 1.0)?);
                ordered(low < high, Self::Uniform { low, high })?
            }
            ("uniform" | "integers", _) => {
                let (low, high) =
                    (whole("low", 0)?, whole("high", if dtype == DType::Bool { 2 } else { 10 })?);
                for (key, value) in [("low", low), ("high", high.saturating_sub(1).max(low))] {
                    if let Some(node) = table
                        .get(key)
                        .filter(|_| format.is_none() && !(least..=most).contains(&value))
                    {
                        return Err(does_not_fit(node, dtype));
                    }
                }
                ordered(low < high, Self::Integers { low, high })?
            }
            ("const", _) => Self::Const(
                table.read("value", |node| element(node, dtype))?.unwrap_or(Number::Int(0)),
            ),
            ("ramp", _) => Self::Ramp { start: whole("start", 0)? },
            ("shuffled", _) => Self::Shuffled { start: whole("start", 0)? },
            ("mixed", _) => Self::Mixed,
            ("log_uniform", _) => {
                let (low, high) = (float("low", 1e-3)?, float("high", 1e3)?);
                if let Some(node) = table.get("low").filter(|_| low <= 0.0) {
                    return Err(node.expected("a magnitude above zero"));
                }
                ordered(low < high, Self::LogUniform { low, high })?
            }
            // Squares underflow, and a good part are subnormal.
            ("tiny", Some(f)) => {
                Self::LogUniform { low: f.ulp(0.0), high: f.min_normal().sqrt() / 2.0 }
            }
            ("tiny", None) => Self::Integers { low: least.max(-1), high: 2 },
            // Squares overflow.
            ("huge", Some(f)) => {
                Self::LogUniform { low: f.max().sqrt() * 2.0, high: f.max() / 2.0 }
            }
            ("huge", None) => Self::Integers { low: least, high: most.saturating_add(1) },
            ("edge" | "extreme", Some(format)) => Self::Choice(float_edges(format, name == "edge")),
            ("edge" | "extreme", None) => Self::Choice(integer_edges(least, most)),
            _ => {
                let read = |node: &Node| match node.list()? {
                    [] => Err(node.span.error("there is nothing to choose from")),
                    items => items.iter().map(|item| element(item, dtype)).collect(),
                };
                Self::Choice(table.read("from", read)?.unwrap_or_default())
            }
        })
    }

    /// Calls `emit` with each of `count` elements.
    pub fn generate(
        &self,
        dtype: DType,
        count: usize,
        random: &mut Random,
        mut emit: impl FnMut(Number),
    ) {
        let (least, most) = integer_range(dtype);
        let real = |value: f64| match dtype {
            _ if dtype.is_float() => Number::Float(value),
            DType::Bool => Number::Int((value > 0.0).into()),
            DType::U8 => Number::Int((value.abs().round() as i64).min(most)),
            _ => Number::Int((value.round() as i64).clamp(least, most)),
        };
        let nth = |start: i64, at: usize| {
            let value = start.wrapping_add(at as i64);
            Number::Int(if dtype == DType::Bool { value & 1 } else { value })
        };
        let mut order = Vec::new();
        match self {
            Self::Shuffled { .. } => order.extend(0..count),
            Self::Choice(values) => {
                order.extend(0..values.len());
                order.extend(
                    (values.len()..count).map(|_| random.below(values.len() as u64) as usize),
                );
            }
            _ => {}
        }
        random.shuffle(&mut order);
        (0..count).for_each(|at| {
            emit(match *self {
                Self::Normal { mean, std } => real(mean + std * random.normal()),
                Self::Uniform { low, high } => {
                    let share = random.unit();
                    real(low * (1.0 - share) + high * share)
                }
                Self::Const(value) => value,
                Self::Ramp { start } => nth(start, at),
                Self::Shuffled { start } => nth(start, order[at]),
                Self::Mixed => real(at as f64 * if at % 2 == 0 { 1.0 } else { -1.0 } / 7.0),
                Self::Integers { low, high } => {
                    Number::Int(low.wrapping_add(random.below(high.abs_diff(low)) as i64))
                }
                Self::LogUniform { low, high } => {
                    real(random.sign() * random.log_uniform(low, high))
                }
                Self::Choice(ref values) => values[order[at]],
            })
        });
    }
}

/// Zeros, subnormals, the ends of the range, rounding ties, and where `exp` overflows or vanishes.
fn float_edges(format: Format, with_non_finite: bool) -> Vec<Number> {
    let (epsilon, normal) = (format.epsilon(), format.min_normal());
    let overflow = libm::log(format.max());
    let mut sizes = vec![0.0, format.ulp(0.0), normal - format.ulp(0.0), normal, epsilon, 0.5];
    sizes.extend([1.0 - epsilon / 2.0, 1.0, 1.0 + epsilon, 1.5, 2.0, 2.5, 3.0]);
    sizes.extend([
        overflow.floor(),
        overflow.ceil(),
        2.0 / epsilon - 1.0,
        format.max() / 2.0,
        format.max(),
    ]);
    sizes.extend(with_non_finite.then_some(f64::INFINITY));
    let signed = sizes.into_iter().flat_map(|size| [size, -size]);
    signed.chain(with_non_finite.then_some(f64::NAN)).map(Number::Float).collect()
}

/// The ends of the range, and the first integers that each float format cannot hold.
fn integer_edges(least: i64, most: i64) -> Vec<Number> {
    let sizes = [1, 2, 3, 7, 257, 2049, (1 << 24) + 1, (1 << 53) + 1];
    let mut values: Vec<_> = sizes.into_iter().flat_map(|size| [size, -size]).collect();
    values.extend([0, least, least + 1, most - 1, most]);
    values.retain(|value| (least..=most).contains(value));
    values.sort_unstable();
    values.dedup();
    values.into_iter().map(Number::Int).collect()
}

fn whole_number(node: &Node) -> Result<i64> {
    match node.number()? {
        Number::Int(value) => Ok(value),
        Number::Float(value) if value.fract() == 0.0 && value.abs() < 9e18 => Ok(value as i64),
        Number::Float(_) => Err(node.expected("a whole number")),
    }
}

/// A number that was typed as an element of `dtype`.
pub fn element(node: &Node, dtype: DType) -> Result<Number> {
    if dtype.is_float() {
        return node.number();
    }
    let (least, most) = integer_range(dtype);
    match whole_number(node)? {
        value if (least..=most).contains(&value) => Ok(Number::Int(value)),
        _ => Err(does_not_fit(node, dtype)),
    }
}

fn does_not_fit(node: &Node, dtype: DType) -> crate::doc::Diagnostic {
    let (least, most) = integer_range(dtype);
    node.span
        .error(format!("this does not fit in {dtype}"))
        .help(format!("{dtype} runs from {least} to {most}"))
}
