//! Edits of an expectations file that keep its comments and its layout.

use toml_edit::{
    Array, ArrayOfTables, Decor, DocumentMut, InlineTable, Item, RawString, Table, Value, value,
};
use twinsor_core::outcome::{Bounds, Limit};

/// The tables `[[kind]]`, even where they were typed as an inline list.
pub fn tables<'a>(document: &'a mut DocumentMut, kind: &str) -> &'a mut ArrayOfTables {
    let item = &mut document[kind];
    *item = Item::ArrayOfTables(std::mem::take(item).into_array_of_tables().unwrap_or_default());
    item.as_array_of_tables_mut().expect("it was just made one")
}

pub fn table(reason: &str, key: &str, values: Vec<String>) -> Table {
    let reason = if reason.trim().is_empty() { "the runner gives no reason" } else { reason };
    [("reason", value(reason)), (key, value(list(values)))].into_iter().collect()
}

/// On one line if it fits, and else on lines that are filled.
fn list(values: Vec<String>) -> Array {
    const WIDTH: usize = 90;
    let mut array: Array = values.into_iter().collect();
    if array.to_string().len() > WIDTH {
        let mut used = WIDTH;
        for item in array.iter_mut() {
            let length = item.as_str().map_or(0, str::len) + r#""", "#.len();
            used += length;
            if used > WIDTH {
                item.decor_mut().set_prefix("\n    ");
                used = length;
            }
        }
        array.set_trailing_comma(true);
        array.set_trailing("\n");
    }
    array
}

/// Gives the list at `key` these values. The comments in it move to above the key.
pub fn set_list(table: &mut Table, key: &str, values: Vec<String>) {
    let old = table.get(key).and_then(Item::as_value);
    let (mut new, mut inside) = (Value::from(list(values)), Vec::new());
    *new.decor_mut() = old.map(Value::decor).cloned().unwrap_or_default();
    if let Some(array) = old.and_then(Value::as_array) {
        let around = array.iter().flat_map(|item| [item.decor().prefix(), item.decor().suffix()]);
        inside.extend(around.chain([Some(array.trailing())]).map(text));
    }
    let comments = inside.into_iter().flat_map(str::lines).map(str::trim);
    let comments: String =
        comments.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect();
    table[key] = value(new);
    if let Some(mut key) = table.key_mut(key) {
        let above = format!("{}{comments}", prefix(key.leaf_decor()));
        key.leaf_decor_mut().set_prefix(above);
    }
}

/// Takes an entry out, with the comment right above it. One that stands apart, as at the top of the
/// file, goes to what follows.
pub fn remove(document: &mut DocumentMut, kind: &str, position: usize) {
    let own = tables(document, kind);
    let Some(gone) = own.get(position).cloned() else { return };
    own.remove(position);
    let apart = prefix(gone.decor()).rsplit_once("\n\n").map_or("", |(apart, _)| apart);
    if !apart.contains('#') {
        return;
    }
    let joined = |after: &str| format!("{apart}\n\n{}", after.trim_start());
    let lists = document.iter_mut().filter_map(|(_, item)| item.as_array_of_tables_mut());
    let later = lists.flat_map(ArrayOfTables::iter_mut).filter(|t| t.position() > gone.position());
    match later.min_by_key(|table| table.position()).map(Table::decor_mut) {
        Some(decor) => decor.set_prefix(joined(prefix(decor))),
        None => document.set_trailing(joined(text(Some(document.trailing())))),
    }
}

/// Adds the keys of `bounds`.
pub fn set_bounds(table: &mut Table, bounds: &Bounds) {
    if bounds.rejects {
        table["rejects"] = value(true);
    }
    let mut outputs: Table =
        bounds.outputs.iter().map(|(name, limit)| (name, value(inline(*limit)))).collect();
    outputs.set_dotted(true);
    if !outputs.is_empty() {
        table["outputs"] = Item::Table(outputs);
    }
}

fn inline(limit: Limit) -> InlineTable {
    let Limit { max_bad, max_not_finite, max_error, misshapen, not_random, overruns, omitted } =
        limit;
    let count = |count: usize| (count > 0).then(|| Value::from(count as i64));
    let fields = [
        ("max_bad", count(max_bad)),
        ("max_not_finite", count(max_not_finite)),
        ("max_error", format!("{max_error:e}").parse().ok().filter(|_| max_error > 0.0)),
        ("misshapen", misshapen.then(|| true.into())),
        ("not_random", not_random.then(|| true.into())),
        ("overruns", overruns.then(|| true.into())),
        ("omitted", omitted.then(|| true.into())),
    ];
    fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn prefix(decor: &Decor) -> &str {
    text(decor.prefix())
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}
