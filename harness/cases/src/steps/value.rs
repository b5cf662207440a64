//! What an expression stands for.

use twinsor_core::aten::{Kind, Literal, Returned, Schema, Type};
use twinsor_core::case::ALL_ITEMS;
use twinsor_core::diagnostic::{Diagnostic, Result, Span};

/// The most items, bytes of text and levels that a value may be made to have.
pub const MAX_SIZE: usize = 1 << 16;
const MAX_LEVELS: usize = 64;

#[derive(Clone, Debug)]
pub enum Value {
    /// Never a `Literal::List`.
    Plain(Literal),
    List(Vec<Value>),
    /// With the name of each item, or of none.
    Tuple(Vec<Value>, Vec<&'static str>),
    /// The several results of one step, as `name.0`, `name.1` and so on.
    Results(String, &'static Schema),
    Slice(Box<[Value; 3]>),
    Ellipsis,
    /// A size that only a run can tell. Any use of it is this error.
    Unknown(Box<Diagnostic>),
    /// The result of a line with an error. Its uses raise no more.
    Failed,
}

pub const NONE: Value = Value::Plain(Literal::None);

pub fn int(value: i64) -> Value {
    Value::Plain(Literal::Int(value))
}

pub fn float(value: f64) -> Value {
    Value::Plain(Literal::Float(value))
}

pub fn truth(value: bool) -> Value {
    Value::Plain(Literal::Bool(value))
}

pub fn text(value: impl Into<String>) -> Value {
    Value::Plain(Literal::Str(value.into()))
}

pub fn tensor(name: impl Into<String>) -> Value {
    Value::Plain(Literal::Tensor(name.into()))
}

pub fn tuple(items: Vec<Value>) -> Value {
    Value::Tuple(items, Vec::new())
}

pub fn too_large(span: &Span) -> Diagnostic {
    let error = span.error(format!("this has more than {MAX_SIZE} items, or too many levels"));
    error.help("large tensors belong in [inputs]")
}

impl Value {
    /// What a step of `schema` gives under `name`.
    pub fn returned(name: &str, schema: &'static Schema) -> Self {
        match schema.returns[..] {
            [] => NONE,
            [only] => Self::result(name.into(), only),
            _ => Self::Results(name.into(), schema),
        }
    }

    pub fn result(name: String, returned: Returned) -> Self {
        Self::Plain(match returned {
            Returned::One => Literal::Tensor(name),
            Returned::List => Literal::Tensors(name),
        })
    }

    pub fn as_tensor(&self) -> Option<&str> {
        if let Self::Plain(Literal::Tensor(name)) = self { Some(name) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Plain(Literal::Int(value)) = self { Some(*value) } else { None }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::Plain(Literal::None))
    }

    /// Its type, if only a call of the reference that it is in can tell its value.
    pub fn late_type(&self) -> Option<Type> {
        if let Self::Plain(Literal::Parameter(_, ty)) = self { Some(*ty) } else { None }
    }

    pub fn is_late_list(&self) -> bool {
        self.late_type().is_some_and(|ty| ty.list.is_some())
    }

    pub fn is_integer(&self) -> bool {
        self.as_int().is_some()
            || matches!(self.late_type(), Some(Type { kind: Kind::Int, list: None, .. }))
    }

    /// If their number is known.
    pub fn items(&self) -> Option<Vec<Value>> {
        match self {
            Self::List(items) | Self::Tuple(items, _) => Some(items.clone()),
            Self::Results(name, schema) => {
                let item = |(at, part): (usize, &_)| Self::result(format!("{name}.{at}"), *part);
                Some(schema.returns.iter().enumerate().map(item).collect())
            }
            _ => None,
        }
    }

    /// The names of its items, where they have any.
    pub fn fields(&self) -> Vec<&'static str> {
        match self {
            Self::Tuple(_, names) => names.clone(),
            Self::Results(_, schema) => schema.results.iter().map_while(|one| one.name).collect(),
            _ => Vec::new(),
        }
    }

    /// Its tensors, as steps name them.
    pub fn tensors(&self) -> Vec<String> {
        match self {
            Self::Plain(Literal::Tensor(name)) => vec![name.clone()],
            Self::Plain(Literal::Tensors(name)) => vec![format!("{name}{ALL_ITEMS}")],
            _ => self.items().iter().flatten().flat_map(Self::tensors).collect(),
        }
    }

    /// The name of the result, or the results, that it is.
    pub fn holder(&self) -> Option<&str> {
        match self {
            Self::Plain(Literal::Tensor(name) | Literal::Tensors(name)) => Some(name),
            Self::Results(name, _) => Some(name),
            _ => None,
        }
    }

    pub fn rename(&mut self, change: &impl Fn(&mut String)) {
        match self {
            Self::Plain(Literal::Tensor(name) | Literal::Tensors(name)) => change(name),
            Self::Results(name, _) => change(name),
            Self::List(items) | Self::Tuple(items, _) => {
                items.iter_mut().for_each(|item| item.rename(change))
            }
            _ => {}
        }
    }

    /// As an argument.
    pub fn literal(&self, span: &Span) -> Result<Literal> {
        match self.known(span)? {
            Self::Plain(literal) => Ok(literal.clone()),
            Self::List(items) | Self::Tuple(items, _) => Ok(Literal::List(
                items.iter().map(|item| item.literal(span)).collect::<Result<_>>()?,
            )),
            Self::Results(_, schema) => {
                let error =
                    span.error(format!("this is {} results, not one", schema.returns.len()));
                Err(error.help("pick one with `[0]`, or give each a name: `a, b = ...`"))
            }
            _ => Err(span.error("this can only be an index").help("as in `x[..., 1:]`")),
        }
    }

    pub fn known(&self, span: &Span) -> Result<&Self> {
        if let Self::Unknown(error) = self { Err(error.clone().at(span)) } else { Ok(self) }
    }

    /// Its items and bytes of text, and its levels.
    pub fn size(&self) -> (usize, usize) {
        match self {
            Self::Plain(Literal::Str(text)) => (1 + text.len(), 0),
            Self::List(items) | Self::Tuple(items, _) => (items.iter().map(Self::size))
                .fold((1, 1), |(sum, most), (size, levels)| (sum + size, most.max(levels + 1))),
            _ => (1, 0),
        }
    }

    /// Lines that each double a value would else fill the memory.
    pub fn bounded(self, span: &Span) -> Result<Self> {
        let (size, levels) = self.size();
        if size > MAX_SIZE || levels > MAX_LEVELS { Err(too_large(span)) } else { Ok(self) }
    }

    /// For messages.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Plain(Literal::Tensor(_)) => "a tensor",
            Self::Plain(Literal::None) => "None",
            Self::Plain(Literal::Str(_)) => "text",
            Self::Plain(Literal::Parameter(..)) => "a parameter",
            Self::Plain(Literal::Tensors(_)) | Self::List(_) => "a list",
            Self::Tuple(..) => "a tuple",
            Self::Results(..) => "several results",
            Self::Slice(_) | Self::Ellipsis => "an index",
            _ => "a number",
        }
    }
}
