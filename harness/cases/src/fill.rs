//! The key `fill` of an input, and the keys that go with it.

use twinsor_core::case::Fill;
use twinsor_core::diagnostic::Result;
use twinsor_core::document::{Node, Table};
use twinsor_core::element::Number;
use twinsor_protocol::DType;
use twinsor_protocol::Format;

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

/// The fill that [`FILLS`] calls `name`, with its keys read from `table`.
pub fn parse(name: &str, table: &Table, dtype: DType) -> Result<Fill> {
    let format = dtype.format();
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
    let (least, most) = dtype.integer_range().unwrap_or((i64::MIN.into(), i64::MAX.into()));
    Ok(match (name, format) {
        ("normal", _) => {
            let spread = if format.is_some() || dtype == DType::Bool { 1.0 } else { 10.0 };
            let std = table.read("std", Node::amount)?.unwrap_or(spread);
            Fill::Normal { mean: float("mean", 0.0)?, std }
        }
        ("uniform", Some(_)) => {
            let (low, high) = (float("low", 0.0)?, float("high", 1.0)?);
            ordered(low < high, Fill::Uniform { low, high })?
        }
        ("uniform" | "integers", _) => {
            let (low, high) =
                (whole("low", 0)?, whole("high", if dtype == DType::Bool { 2 } else { 10 })?);
            for (key, value) in [("low", low), ("high", high.saturating_sub(1).max(low))] {
                table.read(key, |node| fitting(value, node, dtype))?;
            }
            ordered(low < high, Fill::Integers { low, high: high.min(low + i128::from(u64::MAX)) })?
        }
        ("const", _) => {
            Fill::Const(table.read("value", |node| element(node, dtype))?.unwrap_or(Number::Int(0)))
        }
        ("ramp", _) => Fill::Ramp { start: whole("start", 0)? },
        ("shuffled", _) => Fill::Shuffled { start: whole("start", 0)? },
        ("mixed", _) => Fill::Mixed,
        ("log_uniform", _) => {
            let (low, high) = (float("low", 1e-3)?, float("high", 1e3)?);
            if let Some(node) = table.get("low").filter(|_| low <= 0.0) {
                return Err(node.expected("a magnitude above zero"));
            }
            ordered(low < high, Fill::LogUniform { low, high })?
        }
        // Squares underflow, and a good part are subnormal.
        ("tiny", Some(f)) => {
            Fill::LogUniform { low: f.ulp(0.0), high: f.min_normal().sqrt() / 2.0 }
        }
        ("tiny", None) => Fill::Integers { low: least.max(-1), high: 2 },
        // Squares overflow.
        ("huge", Some(f)) => Fill::LogUniform { low: f.max().sqrt() * 2.0, high: f.max() / 2.0 },
        // A draw has 64 bits, so the widest dtypes do without their last value.
        ("huge", None) => Fill::Integers { low: least, high: most + i128::from(dtype.size() < 8) },
        ("edge" | "extreme", Some(format)) => Fill::Choice(float_edges(format, name == "edge")),
        ("edge" | "extreme", None) => Fill::Choice(integer_edges(least, most)),
        _ => {
            let read = |node: &Node| match node.list()? {
                [] => Err(node.span.error("there is nothing to choose from")),
                items => items.iter().map(|item| element(item, dtype)).collect(),
            };
            Fill::Choice(table.read("from", read)?.unwrap_or_default())
        }
    })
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
    sizes.extend(Some(format.overflow()).filter(|most| with_non_finite && most.is_infinite()));
    let signed = sizes.into_iter().flat_map(|size| [size, -size]);
    signed.chain(with_non_finite.then_some(f64::NAN)).map(Number::Float).collect()
}

/// The ends of the range, and the first integers that each float format cannot hold.
fn integer_edges(least: i128, most: i128) -> Vec<Number> {
    let sizes = [1, 2, 3, 7, 257, 2049, (1 << 24) + 1, (1 << 53) + 1];
    let mut values: Vec<_> = sizes.into_iter().flat_map(|size| [size, -size]).collect();
    values.extend([0, least, least + 1, most - 1, most]);
    // Where an unsigned one would turn negative.
    values.extend(
        [most / 2, most / 2 + 1, most / 2 + 2].into_iter().filter(|_| least == 0 && most > 255),
    );
    values.retain(|value| (least..=most).contains(value));
    values.sort_unstable();
    values.dedup();
    values.into_iter().map(Number::Int).collect()
}

fn whole_number(node: &Node) -> Result<i128> {
    match node.number()? {
        Number::Int(value) => Ok(value),
        Number::Float(value) if value.fract() == 0.0 && value.abs() < 2e19 => Ok(value as i128),
        Number::Float(_) | Number::Complex(..) => Err(node.expected("a whole number")),
    }
}

/// A number that was typed as an element of `dtype`.
pub fn element(node: &Node, dtype: DType) -> Result<Number> {
    if dtype.is_complex() {
        let real = || Some(Number::Complex(node.number().ok()?.to_f64(), 0.0));
        let number = node.as_str().map_or_else(real, Number::parse_complex);
        return number
            .ok_or_else(|| node.expected("a number").help("write a complex one as \"1+2j\""));
    }
    if node.number().is_err()
        && node
            .as_str()
            .is_some_and(|text| text.ends_with('j') && Number::parse_complex(text).is_some())
    {
        return Err(node
            .expected(&format!("an element of {dtype}"))
            .help("add `dtype = \"complex64\"`"));
    }
    if dtype.is_float() {
        return node.number();
    }
    fitting(whole_number(node)?, node, dtype).map(Number::Int)
}

/// `value`, which comes from `node`, unless it is outside the range of an integer `dtype`.
fn fitting(value: i128, node: &Node, dtype: DType) -> Result<i128> {
    match dtype.integer_range() {
        Some((least, most)) if !(least..=most).contains(&value) => {
            let error = node.span.error(format!("this does not fit in {dtype}"));
            Err(error.help(format!("{dtype} runs from {least} to {most}")))
        }
        _ => Ok(value),
    }
}
