//! How the values of a matrix are spelled in an id.

use twinsor_core::document::{Node, Value};
use twinsor_protocol::DType;

/// `key=value,...` in the order of the keys, so that the order in the file does not matter.
pub fn point<'a>(values: impl IntoIterator<Item = (&'a str, &'a Node)>) -> String {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by_key(|(key, _)| *key);
    values
        .iter()
        .map(|(key, node)| format!("{key}={}", label(key, node)))
        .collect::<Vec<_>>()
        .join(",")
}

/// Whether `text`, which can be read as `dtype`, surely means it. A word such as `e4m3` may as well be
/// an argument of a custom op, whose cases must keep their ids.
fn is_dtype(key: &str, text: &str, dtype: DType) -> bool {
    match dtype.is_basic() {
        true => key.contains("type") || text.contains(|c: char| c.is_ascii_digit()),
        false => key.contains("dtype") && text.to_lowercase().ends_with(dtype.torch_name()),
    }
}

pub fn label(key: &str, node: &Node) -> String {
    match &node.value {
        Value::Null => "None".into(),
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format!("{value:?}").to_lowercase(),
        // Another spelling of a dtype is the same case, with the same inputs.
        Value::Str(text) => match DType::parse(text) {
            Some(dtype) if is_dtype(key, text, dtype) => dtype.to_string(),
            _ => text.clone(),
        },
        Value::List(items) => {
            format!("[{}]", items.iter().map(|item| label(key, item)).collect::<Vec<_>>().join(","))
        }
        Value::Table(table) => match table.get("name") {
            Some(name) => label("name", name),
            None => format!(
                "({})",
                point(table.entries().iter().map(|entry| (entry.key.as_str(), &entry.node)))
            ),
        },
    }
}
