//! PyTorch's Python functions and methods that are not just one of ATen's ops.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use twinsor_core::diagnostic::{Diagnostics, Result, Span, suggest};
use twinsor_core::document::{self, Entry, Node};

use super::assign::unpack;
use super::calls::Passed;
use super::value::{NONE, Value};
use super::{Scope, StepBuilder};
use crate::syntax::{self, Action, Expr, Form, Statement};

/// The other spellings of each of the table's prefixes.
const PREFIXES: [(&str, &str); 3] =
    [("torch.nn.functional.", "F."), ("nn.functional.", "F."), ("functional.", "F.")];

const METHOD: &str = "Tensor.";

pub struct Function {
    entry: Entry,
    parsed: OnceLock<Result<Parsed>>,
}

struct Parsed {
    /// Each with its default, if it has one.
    params: Vec<(String, Option<Expr>)>,
    body: Vec<Statement>,
}

static FUNCTIONS: LazyLock<BTreeMap<String, Function>> = LazyLock::new(|| {
    let text = include_str!("functions.toml").into();
    let root = document::parse_toml("functions.toml", text, &mut Diagnostics::default());
    let entries = root.iter().flat_map(Node::table).flat_map(|table| table.entries());
    let each_name = |entry: &Entry| {
        let names = entry.key.split('(').next().unwrap_or_default().split(' ');
        let function = || Function { entry: entry.clone(), parsed: OnceLock::new() };
        names.map(|name| (name.into(), function())).collect::<Vec<_>>()
    };
    entries.flat_map(each_name).collect()
});

/// The function that Python has under this very name.
pub fn exact(typed: &str) -> Option<&'static Function> {
    let short = PREFIXES
        .iter()
        .find_map(|(long, short)| Some(format!("{short}{}", typed.strip_prefix(long)?)));
    let name = short.as_deref().unwrap_or(typed);
    FUNCTIONS.get(name).filter(|_| name.contains('.') && !name.starts_with(METHOD))
}

pub fn method(name: &str) -> Option<&'static Function> {
    FUNCTIONS.get(&format!("{METHOD}{name}"))
}

/// The function that may be meant where no op suits.
pub fn fallback(typed: &str) -> Option<&'static Function> {
    let name = typed.strip_prefix("torch.").unwrap_or(typed);
    ["", "torch.", "F."].iter().find_map(|prefix| FUNCTIONS.get(&format!("{prefix}{name}")))
}

/// Those of `torch` and `F`, with their prefixes.
fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.keys().map(String::as_str).filter(|name| exact(name).is_some())
}

/// The names that could stand where `typed` does.
pub fn spellings(typed: &str, is_method: bool) -> Vec<&'static str> {
    let bare = |name: &'static str| name.split_once('.').map(|(_, bare)| bare);
    match is_method {
        true => FUNCTIONS.keys().filter_map(|name| name.strip_prefix(METHOD)).collect(),
        false if typed.contains('.') => function_names().collect(),
        false => function_names().filter_map(bare).collect(),
    }
}

impl Function {
    /// With its brackets.
    fn signature(&self) -> &str {
        &self.entry.key[self.entry.key.find('(').unwrap_or(0)..]
    }

    fn parse(&self) -> Result<Parsed> {
        let line = |text: &str| {
            let value = document::Value::Str(text.into());
            syntax::expression(&Node { value, span: self.entry.key_span.clone() })
        };
        let Form::Call(_, arguments) = line(&format!("f{}", self.signature()))?.form else {
            return Err(self.entry.key_span.error("this is no signature"));
        };
        let param = |(keyword, expr): (Option<String>, Expr)| match (keyword, &expr.form) {
            (Some(name), _) => Ok((name, Some(expr))),
            (None, Form::Name(name)) => Ok((name.clone(), None)),
            _ => Err(expr.span.error("this is no parameter")),
        };
        let params = arguments.into_iter().map(param).collect::<Result<_>>()?;
        Ok(Parsed { params, body: syntax::statements(&self.entry.node)? })
    }
}

impl StepBuilder<'_> {
    /// Any error is reported at the call.
    pub(super) fn function(
        &mut self,
        function: &'static Function,
        name: &str,
        passed: &[Passed],
        span: &Span,
    ) -> Result<Value> {
        let parsed =
            function.parsed.get_or_init(|| function.parse()).as_ref().map_err(Clone::clone)?;
        let usage = format!("call it as {name}{}", function.signature());
        let mut locals = Scope::new();
        for (at, Passed { keyword, value, span, .. }) in passed.iter().enumerate() {
            let mut names = parsed.params.iter().map(|(name, _)| name.as_str());
            let param = match keyword.as_deref() {
                None => names.nth(at).ok_or_else(|| {
                    span.error(format!("too many arguments for `{name}`")).help(&usage)
                })?,
                Some(keyword) => names.clone().find(|own| *own == keyword).ok_or_else(|| {
                    let error = span.error(format!("`{name}` has no argument `{keyword}`"));
                    error.help(suggest(keyword, names))
                })?,
            };
            if locals.insert(param.into(), value.clone()).is_some() {
                return Err(span.error(format!("`{param}` is given twice")).help(usage));
            }
        }
        for (param, default) in &parsed.params {
            if !locals.contains_key(param) {
                let missing =
                    || span.error(format!("`{name}` needs the argument `{param}`")).help(&usage);
                locals.insert(param.clone(), self.value(default.as_ref().ok_or_else(missing)?)?);
            }
        }
        let outer = self.locals.replace(locals);
        let value = self.body(&parsed.body);
        self.locals = outer;
        value.map_err(|error| error.at(span))
    }

    /// The value of the last line.
    fn body(&mut self, lines: &[Statement]) -> Result<Value> {
        let mut last = NONE;
        for Statement { action, value } in lines {
            match action {
                Action::Assert(message) => self.check(value, message.as_ref())?,
                Action::Assign { names, unpacks } => {
                    last = self.value(value)?;
                    let values = if *unpacks { unpack(&last, names)? } else { vec![last.clone()] };
                    let names = names.iter().map(|(name, _)| name.clone());
                    self.locals.get_or_insert_default().extend(names.zip(values));
                }
                _ => return Err(value.span.error("a function only asserts and assigns")),
            }
        }
        Ok(last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_parses() {
        assert!(FUNCTIONS.len() > 50);
        for (name, function) in FUNCTIONS.iter() {
            assert!(function.parse().is_ok(), "{name}: {:?}", function.parse().err());
        }
    }
}
