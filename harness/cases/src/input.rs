//! One entry of `[inputs]`.

use std::sync::Arc;

use twinsor_core::case::{Bytes, Data, InputSpec, LAYOUTS, Layout, Unread};
use twinsor_core::diagnostic::{Diagnostics, Result, suggest};
use twinsor_core::document::{Entry, Node, Table, Value};
use twinsor_core::element::{self, Number};
use twinsor_protocol::{DType, Tensor, element_count};

use super::csv;
use super::files::{Files, MAX_ELEMENTS};
use super::fill::{self, FILLS, element};

const KEYS: [&str; 9] =
    ["dtype", "shape", "layout", "values", "file", "key", "fill", "abs", "last"];

const MAX_RANK: usize = 32;

pub fn parse(
    entry: &Entry,
    files: &mut Files,
    top_level: &[&str],
    to: &mut Diagnostics,
) -> Option<InputSpec> {
    let table = to.keep(with_fill_table(&entry.node))?;
    let mut known = [&KEYS[..], &csv::KEYS].concat();
    known.extend(FILLS.iter().flat_map(|(_, keys)| *keys).collect::<indexmap::IndexSet<&&str>>());
    let (dtype, shape, layout) = to.clean(|to| {
        table.check_keys(&format!("the input `{}`", entry.key), &known, top_level, to);
        let dtype = to.keep(table.read("dtype", Node::dtype));
        let shape = to.keep(table.read("shape", shape));
        let layout = to.keep(table.read("layout", |node| node.choice("layout", &LAYOUTS)));
        Some((dtype?, shape?, layout?.unwrap_or(Layout::Contiguous)))
    })?;
    if let (None, Some(file), Some(key)) =
        (table.get("values"), table.get("file"), table.get("key"))
        && let Some(found) = files.on_disk(file, key)
        && dtype.is_none_or(|dtype| dtype == found.dtype)
        && shape.as_ref().is_none_or(|shape| *shape == found.shape)
        && layout == Layout::Contiguous
    {
        only(&table, "`file`", &["file", "key"], to)?;
        let (name, dtype, shape) = (entry.key.clone(), found.dtype, found.shape.clone());
        return Some(InputSpec { name, dtype, shape, layout, data: Data::OnDisk(Unread(found)) });
    }
    let given = match (table.get("values"), table.get("file")) {
        (Some(values), _) => {
            only(&table, "`values`", &["values"], to)?;
            Some((values, to.keep(typed_values(values, dtype.unwrap_or(DType::F32)))?))
        }
        (_, Some(file)) if csv::is_csv(file) => {
            only(&table, "a CSV file", &[&["file"][..], &csv::KEYS].concat(), to)?;
            let bytes = to.keep(files.bytes(file))?;
            let tensor = csv::tensor(file, &bytes, &table, dtype.unwrap_or(DType::F32));
            Some((file, to.keep(tensor)?))
        }
        (_, Some(file)) => {
            only(&table, "`file`", &["file", "key"], to)?;
            Some((file, to.keep(from_file(file, table.get("key"), files, dtype))?))
        }
        _ => None,
    };
    let (dtype, shape, data) = match (given, shape) {
        (Some((node, tensor)), shape) => {
            let shape = shape.unwrap_or(tensor.shape.clone());
            (
                tensor.dtype,
                shape.clone(),
                Data::Given(Bytes(to.keep(stored(node, tensor, &shape, layout))?)),
            )
        }
        (None, Some(shape)) => {
            let dtype = dtype.unwrap_or(DType::F32);
            (dtype, shape, filled(&table, dtype, to)?)
        }
        (None, None) => {
            let error = entry.key_span.error(format!("the input `{}` has no elements", entry.key));
            to.push(error.help("give it a `shape`, `values` or a `file`"));
            return None;
        }
    };
    Some(InputSpec { name: entry.key.clone(), dtype, shape, layout, data })
}

/// The input's table. Where `fill` is a table, as a sweep's values are, its keys are merged in.
fn with_fill_table(node: &Node) -> Result<Table> {
    let table = node.table().map_err(|error| match node.value {
        Value::List(_) => error.help("write `{ shape = [...] }` or `{ values = [...] }`"),
        _ => error.help("an input looks like `{ shape = [2, 3] }`"),
    })?;
    let Some(Value::Table(fill)) = table.get("fill").map(|fill| &fill.value) else {
        return Ok(table.clone());
    };
    let without = |table: &Table, key: &str| table.filtered(|entry| entry.key != key);
    Ok(without(fill, "name").overlaid(&without(table, "fill")))
}

fn shape(node: &Node) -> Result<Vec<usize>> {
    let size = |item: &Node| {
        item.size().map_err(|error| error.help("a shape is a list of sizes, such as [2, 3]"))
    };
    let shape = node.items().iter().map(size).collect::<Result<Vec<_>>>()?;
    if shape.len() > MAX_RANK {
        return Err(node.span.error(format!("a shape has at most {MAX_RANK} axes")));
    }
    // Counted as the `padded` layout stores it, and so that an empty axis hides no huge one.
    let padded = shape.iter().map(|&len| len as f64 + 1.0).product::<f64>();
    if element_count(&shape).is_none_or(|count| count > MAX_ELEMENTS)
        || padded > 4.0 * MAX_ELEMENTS as f64
    {
        let error = node.span.error(format!("shape {shape:?} is too large"));
        return Err(error.help(format!("an input holds at most {MAX_ELEMENTS} elements")));
    }
    Ok(shape)
}

/// Reports the keys that mean nothing beside `source`.
fn only(table: &Table, source: &str, keys: &[&str], to: &mut Diagnostics) -> Option<()> {
    let belongs = |key: &str| keys.contains(&key) || ["dtype", "shape", "layout"].contains(&key);
    to.clean(|to| {
        for Entry { key, key_span, .. } in
            table.entries().iter().filter(|entry| !belongs(&entry.key))
        {
            let fill = FILLS
                .iter()
                .find(|(_, keys)| keys.contains(&key.as_str()))
                .filter(|_| keys.contains(&"fill"));
            let help = match fill {
                Some((name, _)) => format!("it goes with fill = \"{name}\""),
                None if csv::KEYS.contains(&key.as_str()) => "it goes with a .csv file".into(),
                None => "remove one of them".into(),
            };
            to.push(key_span.error(format!("`{key}` does not go with {source}")).help(help));
        }
        Some(())
    })
}

fn filled(table: &Table, dtype: DType, to: &mut Diagnostics) -> Option<Data> {
    let choices = FILLS.map(|fill| (fill.0, fill));
    let (name, keys) =
        to.keep(table.read("fill", |node| node.choice("fill", &choices)))?.unwrap_or(FILLS[0]);
    only(table, &format!("the fill `{name}`"), &[keys, &["fill", "abs", "last"]].concat(), to)?;
    if let (Some(fill), "const" | "choice") = (table.get("fill"), name)
        && table.get(keys[0]).is_none()
    {
        to.push(
            fill.span
                .error(format!("the fill `{name}` needs `{}`", keys[0]))
                .help("add it to this input"),
        );
        return None;
    }
    let fill = to.keep(fill::parse(name, table, dtype));
    let abs = to.keep(table.read("abs", Node::bool));
    let last = to.keep(table.read("last", |node| element(node, dtype)));
    Some(Data::Filled { fill: fill?, abs: abs?.unwrap_or(false), last: last? })
}

fn typed_values(node: &Node, dtype: DType) -> Result<Tensor> {
    fn flatten(node: &Node, shape: &[usize], dtype: DType, data: &mut Vec<u8>) -> Result<()> {
        let ragged = |message: String| {
            Err(node
                .span
                .error(format!("ragged values: {message}"))
                .help("give every row the same length"))
        };
        match (&node.value, shape) {
            (Value::List(_), []) => {
                ragged("here is a list where the first row has a number".into())
            }
            (_, []) => element(node, dtype).map(|value| value.encode(dtype, data)),
            (Value::List(items), [len, inner @ ..]) if items.len() == *len => {
                items.iter().try_for_each(|item| flatten(item, inner, dtype, data))
            }
            (Value::List(items), [len, ..]) => {
                ragged(format!("this row has {} and the first has {len}", items.len()))
            }
            _ => ragged("here is a number where the first row has a list".into()),
        }
    }
    let firsts = std::iter::successors(node.list().ok(), |items| items.first()?.list().ok());
    let (shape, mut data) = (firsts.map(<[Node]>::len).collect::<Vec<_>>(), Vec::new());
    flatten(node, &shape, dtype, &mut data)?;
    Ok(Tensor { dtype, shape, data })
}

fn from_file(
    node: &Node,
    key: Option<&Node>,
    files: &mut Files,
    dtype: Option<DType>,
) -> Result<Tensor> {
    let tensor = files.tensor(node, key)?;
    let Some(dtype) = dtype.filter(|dtype| *dtype != tensor.dtype) else { return Ok(tensor) };
    if tensor.dtype.is_complex() && !dtype.is_complex() {
        let error =
            node.span.error(format!("this is {}, and {dtype} has no imaginary part", tensor.dtype));
        return Err(error.help("leave `dtype` out, and take `real(x)` in `prepare`"));
    }
    let mut data = Vec::new();
    (0..element::count(&tensor)).for_each(|at| Number::at(&tensor, at).encode(dtype, &mut data));
    Ok(Tensor { dtype, shape: tensor.shape, data })
}

/// The elements that `layout` stores of `tensor`, seen as `shape`.
fn stored(node: &Node, tensor: Tensor, shape: &[usize], layout: Layout) -> Result<Arc<[u8]>> {
    let count = element::count(&tensor);
    if element_count(shape) != Some(count) {
        let error = node.span.error(format!("{count} elements do not fill shape {shape:?}"));
        return Err(error.help("leave `shape` out, or make them agree"));
    }
    let bytes = layout.stored_shape(shape).iter().product::<usize>() * tensor.dtype.size();
    let first = &tensor.data[..bytes];
    if tensor.data.chunks(bytes.max(1)).any(|row| row != first) {
        let error =
            node.span.error("the layout `broadcast` repeats one row, but these rows differ");
        return Err(error.help("make the rows equal, or choose another layout"));
    }
    Ok(first.into())
}

/// The names in a list of inputs. `check` says what is wrong with one.
pub fn listed_inputs(
    node: &Node,
    inputs: &[InputSpec],
    mut check: impl FnMut(&InputSpec) -> std::result::Result<(), String>,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for item in node.items() {
        let name = item.str()?;
        let fail = |cause: String| item.span.error(format!("`{name}` {cause}"));
        let input = inputs.iter().find(|input| input.name == name).ok_or_else(|| {
            let known = inputs.iter().map(|input| input.name.as_str());
            fail("is not an input".into()).help(suggest(name, known))
        })?;
        if names.contains(&input.name) {
            return Err(fail("is listed twice".into()));
        }
        check(input).map_err(fail)?;
        names.push(input.name.clone());
    }
    if names.is_empty() {
        return Err(node.span.error("this list is empty").help("name at least one input"));
    }
    Ok(names)
}
