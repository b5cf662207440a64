//! From bytes to nodes.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use toml::de::{DeTable, DeValue};

use super::{Entry, Node, Value, past_i64};
use crate::diagnostic::{Diagnostic, Diagnostics, Result, Source, Span};
use crate::text::shown;

/// Lists and tables may nest this deep.
const MAX_DEPTH: usize = 64;

/// A file takes some thirty times its size once it is parsed.
const MAX_BYTES: u64 = 64 << 20;

/// Reads a file as JSON if its name says so, and otherwise as TOML.
pub fn read(path: &Path, to: &mut Diagnostics) -> Option<Node> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if to.keep(read.map_err(|cause| Diagnostic::io("read", path, cause)))? as u64 > MAX_BYTES {
        to.push(Diagnostic::io("read", path, format!("it is longer than {MAX_BYTES} bytes")));
        return None;
    }
    let text = twinsor_table::decode(&bytes).map_err(|cause| Diagnostic::io("read", path, cause));
    let text = to.keep(text)?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        to.keep(parse_json(Arc::new(Source { name: shown(path), text })))
    } else {
        parse_toml(&shown(path), text, to)
    }
}

pub fn parse_toml(name: &str, text: String, to: &mut Diagnostics) -> Option<Node> {
    let source = Arc::new(Source { name: name.into(), text });
    let (table, errors) = DeTable::parse_recoverable(&source.text);
    let mut lines = HashSet::new();
    for error in &errors {
        let span = span(&source, error.span().unwrap_or(0..0));
        // One mistake often trips the parser several times.
        if lines.insert(span.line()) {
            to.push(with_advice(span.error(error.message().trim()), &span));
        }
    }
    let root = errors.is_empty().then(|| DeValue::Table(table.into_inner()))?;
    to.keep(from_toml(&source, &root, 0..0, 0))
}

fn span(source: &Arc<Source>, range: Range<usize>) -> Span {
    let boundary = |at: usize| (0..=at).rfind(|&at| source.text.is_char_boundary(at)).unwrap_or(0);
    let range = boundary(range.start)..boundary(range.end.max(range.start));
    Span { source: source.clone(), range }
}

/// Adds advice for the mistakes of someone who is used to Python, or has pasted from a document.
fn with_advice(error: Diagnostic, span: &Span) -> Diagnostic {
    let line = span.source.text.lines().nth(span.line() - 1).unwrap_or_default();
    let word = span.text();
    let is_about = |topic: &str| error.message.contains(topic);
    let advice = match word {
        _ if is_about("duplicate") => "each key and each [table] may stand once",
        _ if is_about("cannot extend") => {
            "what is written in braces cannot be added to; move this inside them"
        }
        _ if line.contains(['“', '”', '‘', '’']) => "use straight quotes: \"",
        _ if line.contains('\u{a0}') => "this line has a no-break space; use a plain one",
        "True" | "False" => "write it in lower case",
        _ if word.starts_with('(') => "write a list in square brackets: [2, 3]",
        _ if word.starts_with(|c: char| c.is_alphabetic() || "$@".contains(c)) => {
            "text needs quotes"
        }
        _ => "fix the file's syntax here",
    };
    error.help(advice)
}

fn from_toml(
    source: &Arc<Source>,
    value: &DeValue,
    at: Range<usize>,
    depth: usize,
) -> Result<Node> {
    let span = span(source, at);
    let inner =
        |item: &toml::Spanned<DeValue>| from_toml(source, item.get_ref(), item.span(), depth + 1);
    let value = match value {
        _ if depth > MAX_DEPTH => return Err(span.error("this is nested too deeply")),
        DeValue::String(text) => Value::Str(text.to_string()),
        DeValue::Integer(int) => integer(int.as_str(), int.radix(), &span)?,
        DeValue::Float(float) => {
            Value::Float(float.as_str().parse().map_err(|_| out_of_range(&span))?)
        }
        DeValue::Boolean(value) => Value::Bool(*value),
        DeValue::Datetime(_) => {
            return Err(span.error("a date has no use here").help("put it in quotes"));
        }
        DeValue::Array(items) => Value::List(items.iter().map(inner).collect::<Result<_>>()?),
        DeValue::Table(table) => Value::Table(
            (table.iter())
                .map(|(key, item)| {
                    let key_span = self::span(source, key.span());
                    Ok(Entry { key: key.get_ref().to_string(), key_span, node: inner(item)? })
                })
                .collect::<Result<_>>()?,
        ),
    };
    Ok(Node { value, span })
}

fn integer(digits: &str, radix: u32, span: &Span) -> Result<Value> {
    let large = || past_i64(digits, radix).map(|value| Value::Str(value.to_string()));
    let value = i64::from_str_radix(digits, radix).ok().map(Value::Int).or_else(large);
    value.ok_or_else(|| out_of_range(span))
}

fn out_of_range(span: &Span) -> Diagnostic {
    span.error("this number does not fit in 64 bits")
        .help("write a float with a point or an exponent")
}

fn parse_json(source: Arc<Source>) -> Result<Node> {
    let options = jsonc_parser::ParseOptions {
        allow_missing_commas: false,
        allow_non_finite_numbers: true,
        ..Default::default()
    };
    match jsonc_parser::parse_to_ast(&source.text, &Default::default(), &options) {
        Ok(parsed) => match parsed.value {
            Some(value) => from_json(&source, &value, 0),
            None => Err(span(&source, 0..0).error("the file is empty")),
        },
        Err(error) => {
            let span = span(&source, error.range().start..error.range().end);
            Err(with_advice(span.error(error.kind().to_string().to_lowercase()), &span))
        }
    }
}

fn from_json(source: &Arc<Source>, value: &ast::Value, depth: usize) -> Result<Node> {
    let span = span(source, value.start()..value.end());
    let inner = |item| from_json(source, item, depth + 1);
    let value = match value {
        _ if depth > MAX_DEPTH => return Err(span.error("this is nested too deeply")),
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(literal) => Value::Bool(literal.value),
        ast::Value::StringLit(literal) => Value::Str(literal.value.to_string()),
        ast::Value::NumberLit(literal) if literal.value.contains(['.', 'e', 'E', 'N', 'I']) => {
            Value::Float(literal.value.parse().map_err(|_| out_of_range(&span))?)
        }
        ast::Value::NumberLit(literal) => integer(literal.value, 10, &span)?,
        ast::Value::Array(array) => {
            Value::List(array.elements.iter().map(inner).collect::<Result<_>>()?)
        }
        ast::Value::Object(object) => {
            let mut keys = HashSet::new();
            let entries = object.properties.iter().map(|property| {
                let key = property.name.as_str();
                let key_span = self::span(source, property.name.start()..property.name.end());
                if !keys.insert(key) {
                    return Err(key_span
                        .error(format!("duplicate key `{key}`"))
                        .help("remove one of them"));
                }
                Ok(Entry { key: key.into(), key_span, node: inner(&property.value)? })
            });
            Value::Table(entries.collect::<Result<_>>()?)
        }
    };
    Ok(Node { value, span })
}
