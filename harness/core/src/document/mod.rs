//! Files that people type, in TOML or JSON, as one tree whose every node knows its place.

mod read;
mod table;

use std::sync::Arc;

pub use read::{parse_toml, read};
pub use table::{Entry, Table};
use twinsor_protocol::DType;

use crate::diagnostic::{Diagnostic, Result, Span, closest, suggest};
use crate::element::{Number, dtype_names};

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub span: Span,
}

/// Lists and tables are shared, since every point of a matrix copies its case.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(String),
    List(Arc<[Node]>),
    Table(Table),
}

/// A `u64` that is no `i64`. A document has it as text.
fn past_i64(digits: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(digits, radix).ok().filter(|value| i64::try_from(*value).is_err())
}

impl Node {
    pub fn expected(&self, what: &str) -> Diagnostic {
        let found = match &self.value {
            Value::Null => "null".into(),
            Value::Bool(value) => format!("`{value}`"),
            Value::Int(value) => format!("`{value}`"),
            Value::Float(value) => format!("`{value:?}`"),
            Value::Str(text) => format!("the text {text:?}"),
            Value::List(_) => "a list".into(),
            Value::Table(_) => "a table".into(),
        };
        self.span.error(format!("expected {what}, found {found}"))
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Str(text) => Some(text),
            _ => None,
        }
    }

    pub fn str(&self) -> Result<&str> {
        self.as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    pub fn bool(&self) -> Result<bool> {
        match self.value {
            Value::Bool(value) => Ok(value),
            _ => Err(self.expected("true or false")),
        }
    }

    /// A number. JSON has no NaN or infinity, and TOML no integer past `i64`, so those may stand in
    /// quotes.
    pub fn number(&self) -> Result<Number> {
        match &self.value {
            Value::Int(value) => Ok(Number::Int((*value).into())),
            Value::Float(value) => Ok(Number::Float(*value)),
            Value::Bool(value) => Ok(Number::Int((*value).into())),
            Value::Str(text) => match (past_i64(text.trim(), 10), text.trim().parse::<f64>()) {
                (Some(value), _) => Ok(Number::Int(value.into())),
                (_, Ok(value)) if !text.contains(|c: char| c.is_ascii_digit()) => {
                    Ok(Number::Float(value))
                }
                (_, Ok(_)) => Err(self.expected("a number").help("leave out the quotes")),
                (_, Err(_)) => Err(self.expected("a number")),
            },
            _ => Err(self.expected("a number")),
        }
    }

    /// A finite number that is zero or more.
    pub fn amount(&self) -> Result<f64> {
        let value = self.number()?.to_f64();
        if !value.is_finite() || value < 0.0 || matches!(self.value, Value::Bool(_)) {
            return Err(self.expected("a finite number, zero or more"));
        }
        Ok(value)
    }

    /// A whole number that is zero or more.
    pub fn size(&self) -> Result<usize> {
        let whole = match self.value {
            Value::Int(value) => value.try_into().ok(),
            Value::Float(value) if value.fract() == 0.0 && (0.0..1e15).contains(&value) => {
                Some(value as usize)
            }
            _ => None,
        };
        whole.ok_or_else(|| self.expected("a whole number, zero or more"))
    }

    pub fn positive(&self) -> Result<usize> {
        let count = self.size().ok().filter(|count| *count > 0);
        count.ok_or_else(|| self.expected("a whole number, one or more"))
    }

    pub fn dtype(&self) -> Result<DType> {
        let name = self.str()?;
        DType::parse(name).ok_or_else(|| {
            let spellings = DType::ALL.iter().flat_map(|dtype| [dtype.name(), dtype.torch_name()]);
            let all = dtype_names().join(", ");
            let help = match closest(name, spellings) {
                Some(near) => format!("did you mean `{near}`? The dtypes are {all}"),
                None => format!("choose from: {all}"),
            };
            self.span.error(format!("unknown dtype `{name}`")).help(help)
        })
    }

    pub fn list(&self) -> Result<&[Node]> {
        match &self.value {
            Value::List(items) => Ok(items),
            _ => Err(self.expected("a list")),
        }
    }

    /// The items of a list, where one item may also stand alone.
    pub fn items(&self) -> &[Node] {
        self.list().unwrap_or(std::slice::from_ref(self))
    }

    pub fn strings(&self) -> Result<Vec<String>> {
        self.items().iter().map(|item| item.str().map(String::from)).collect()
    }

    pub fn table(&self) -> Result<&Table> {
        match &self.value {
            Value::Table(table) => Ok(table),
            _ => Err(self.expected("a table")),
        }
    }

    /// The value beside the name that this text gives, in any letter case.
    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.str()?.trim();
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            Some((_, value)) => Ok(*value),
            None => Err((self.span.error(format!("unknown {what} `{text}`")))
                .help(suggest(text, choices.iter().map(|(name, _)| *name)))),
        }
    }
}
