//! An input from the columns of a CSV file.

use twinsor_core::diagnostic::Result;
use twinsor_core::document::{Node, Table, Value};
use twinsor_core::element::Number;
use twinsor_protocol::{DType, Tensor};

use super::files::MAX_ELEMENTS;

/// The keys of an input that go with such a file alone.
pub const KEYS: [&str; 3] = ["columns", "one_hot", "skip_lines"];

pub fn is_csv(file: &Node) -> bool {
    let name = file.as_str().unwrap_or_default().to_lowercase();
    name.ends_with(".csv") || name.ends_with(".tsv")
}

/// The input that `keys` describe, with a row for each row of numbers in `bytes`.
pub fn tensor(file: &Node, bytes: &[u8], keys: &Table, dtype: DType) -> Result<Tensor> {
    let fail = |cause: String| {
        file.span.error(format!("cannot read {}: {cause}", file.as_str().unwrap_or_default()))
    };
    let skipped = keys.read("skip_lines", Node::size)?.unwrap_or(0);
    let table = twinsor_table::Table::parse(bytes, skipped).map_err(fail)?;
    let chosen = keys.read("columns", |node| columns(node, table.columns))?;
    let chosen = chosen.unwrap_or_else(|| (0..table.columns).collect());
    let classes = keys.read("one_hot", |node| match node.size()? {
        _ if chosen.len() != 1 => Err((node.span.error("`one_hot` needs one column of classes"))
            .help("choose it, as in `columns = -1`")),
        count if count == 0 || count.saturating_mul(table.rows()) > MAX_ELEMENTS => {
            Err(node.expected("the number of classes"))
        }
        count => Ok(count),
    })?;
    let range = match classes {
        Some(count) => Some((0, count as i128 - 1)),
        None => dtype.integer_range(),
    };
    let mut data = Vec::new();
    for (row, cells) in table.values.chunks(table.columns).enumerate() {
        for &column in &chosen {
            let value = cells[column];
            if let Some((least, most)) = range
                && (value.fract() != 0.0 || !(least as f64..=most as f64).contains(&value))
            {
                let place = format!("row {} of the numbers, column {}", row + 1, column + 1);
                let cause = format!("{value} is not a whole number from {least} to {most}");
                return Err(fail(format!("{place}: {cause}")));
            }
            match classes {
                Some(count) => (0..count).for_each(|class| {
                    Number::Int((class == value as usize).into()).encode(dtype, &mut data);
                }),
                None => Number::Float(value).encode(dtype, &mut data),
            }
        }
    }
    let is_vector = keys.get("columns").is_some_and(|node| matches!(node.value, Value::Int(_)));
    let width = classes.or((!is_vector).then_some(chosen.len()));
    Ok(Tensor { dtype, shape: [table.rows()].into_iter().chain(width).collect(), data })
}

/// Python's indices and slices, one or a list of them, among `count` columns.
fn columns(node: &Node, count: usize) -> Result<Vec<usize>> {
    let mut chosen = Vec::new();
    for item in node.items() {
        let malformed = || item.expected("a column's index, or a range such as \"0:4\"");
        let place = |index: i64, limit: usize| {
            let from_start = if index < 0 { index + count as i64 } else { index };
            usize::try_from(from_start).ok().filter(|at| *at < limit).ok_or_else(|| {
                let error = format!("{index} is outside this file's {count} columns");
                item.span.error(error).help("indices count from 0, and -1 is the last column")
            })
        };
        let end = |text: &str, default| match text.trim() {
            "" => Ok(default),
            text => place(text.parse().map_err(|_| malformed())?, count + 1),
        };
        match (&item.value, item.as_str().and_then(|text| text.split_once(':'))) {
            (Value::Int(index), _) => chosen.push(place(*index, count)?),
            (_, Some((from, to))) => chosen.extend(end(from, 0)?..end(to, count)?),
            _ => return Err(malformed()),
        }
    }
    if chosen.is_empty() {
        return Err(node
            .span
            .error("this chooses no column")
            .help("`\":-1\"` is all but the last"));
    }
    Ok(chosen)
}
