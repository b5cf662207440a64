//! From an expression to its value.

use twinsor_core::aten::Literal;
use twinsor_core::diagnostic::{Result, Span};
use twinsor_core::document::{self, Node};
use twinsor_protocol::DType;

use super::calls::Passed;
use super::value::{NONE, Value, float, int, text, truth, tuple};
use super::{RESERVED, StepBuilder};
use crate::syntax::{self, Arguments, Expr, Form, Number, too_deep};

/// How many matrix values may stand for one another in a row.
const MAX_HOPS: usize = 16;

/// How many expressions may be open, those of matrix values and of functions included.
const MAX_DEPTH: usize = 256;

impl<'a> StepBuilder<'a> {
    /// Where a line's whole value is text from the matrix, that is always code.
    pub(super) fn line_value(&mut self, expr: &Expr) -> Result<Value> {
        if let Form::Name(name) = &expr.form
            && let Some(path) = name.strip_prefix('$')
            && let (node, "") = self.matrix_node(path, &expr.span)?
            && node.as_str().is_some()
        {
            return self.value(&syntax::expression(node)?);
        }
        self.value(expr)
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Result<Value> {
        if self.depth >= MAX_DEPTH {
            return Err(too_deep(&expr.span));
        }
        self.depth += 1;
        let value = self.evaluate(expr);
        self.depth -= 1;
        value
    }

    fn evaluate(&mut self, Expr { form, span, .. }: &Expr) -> Result<Value> {
        match form {
            Form::Number(Number::Int(value)) => Ok(int(*value)),
            Form::Number(Number::Float(value)) => Ok(float(*value)),
            Form::Imaginary(value) => Ok(Value::Plain(Literal::Complex(0.0, *value))),
            Form::Str(path) if path.starts_with('$') => {
                self.matrix_value(self.point.get(&path[1..], span)?)
            }
            Form::Str(value) => Ok(text(value)),
            Form::Name(name) => self.name(name, span),
            Form::Ellipsis => Ok(Value::Ellipsis),
            Form::List(items) => self.sequence(items, Value::List, span),
            Form::Tuple(items) => self.sequence(items, tuple, span),
            Form::Call(name, arguments) => self.call(name, arguments, span),
            Form::Attribute(of, name) => {
                let of = self.value(of)?;
                self.attribute(&of, name, span)
            }
            Form::Method(of, name, arguments) => {
                let of = self.value(of)?;
                self.method(of, name, arguments, span)
            }
            Form::Index(whole, index) => {
                let (whole, index) = (self.value(whole)?, self.value(index)?);
                self.index(&whole, &index, span)
            }
            Form::Slice(parts) => self.slice(parts),
            Form::Star(_) => Err(span.error("a `*` cannot stand here").help("remove it")),
            Form::Unary("not", operand) => Ok(truth(!self.condition(operand)?)),
            Form::Unary(sign, operand) => {
                let operand = self.value(operand)?;
                self.unary(sign, operand, span)
            }
            Form::Binary("and", a, b) => Ok(truth(self.condition(a)? && self.condition(b)?)),
            Form::Binary("or", a, b) => Ok(truth(self.condition(a)? || self.condition(b)?)),
            Form::Binary(sign, a, b) => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                self.binary(sign, a, b, span)
            }
            Form::Choice(parts) => {
                let chosen = if self.condition(&parts[1])? { &parts[0] } else { &parts[2] };
                self.value(chosen)
            }
        }
    }

    fn slice(&mut self, parts: &[Option<Expr>; 3]) -> Result<Value> {
        let mut bounds = Box::new([NONE; 3]);
        for (bound, part) in bounds.iter_mut().zip(parts) {
            *bound = part.as_ref().map_or(Ok(NONE), |part| self.value(part))?;
        }
        Ok(Value::Slice(bounds))
    }

    pub(super) fn condition(&mut self, expr: &Expr) -> Result<bool> {
        let value = self.value(expr)?;
        let help = match value.known(&expr.span)? {
            Value::Plain(Literal::Bool(value)) => return Ok(*value),
            Value::Plain(Literal::Parameter(..)) => {
                "a reference that branches on its arguments needs Python: \"file.py:function\""
            }
            _ => "for tensors, write `&`, `|`, `~` or `torch.where`",
        };
        Err(expr
            .span
            .error(format!("this must be True or False, but is {}", value.noun()))
            .help(help))
    }

    fn sequence(
        &mut self,
        items: &[Expr],
        make: fn(Vec<Value>) -> Value,
        span: &Span,
    ) -> Result<Value> {
        let passed = self.spread(items.iter().map(|item| (&None, item)))?;
        match &passed[..] {
            [only] if only.is_spread => Ok(only.value.clone()),
            _ if passed.iter().any(|item| item.is_spread) => {
                Err(span.error("only numbers can stand beside a `*` of a parameter"))
            }
            _ => Ok(make(passed.into_iter().map(|item| item.value).collect())),
        }
    }

    pub(super) fn arguments(&mut self, arguments: &Arguments) -> Result<Vec<Passed>> {
        self.spread(arguments.iter().map(|(keyword, expr)| (keyword, expr)))
    }

    /// The values, with the items of each `*list` in its place.
    fn spread<'e>(
        &mut self,
        items: impl Iterator<Item = (&'e Option<String>, &'e Expr)>,
    ) -> Result<Vec<Passed>> {
        let mut passed = Vec::new();
        for (keyword, expr) in items {
            let span = &expr.span;
            let Form::Star(list) = &expr.form else {
                let value = self.value(expr)?;
                passed.push(Passed { keyword: keyword.clone(), ..Passed::new(value, span) });
                continue;
            };
            let list = self.value(list)?;
            match list.items() {
                Some(items) => passed.extend(items.into_iter().map(|item| Passed::new(item, span))),
                None if list.is_late_list() => {
                    passed.push(Passed { is_spread: true, ..Passed::new(list, span) })
                }
                None => {
                    let error = span.error("`*` needs a list whose length is known");
                    return Err(error.help("pass it without the `*`, or give its items names"));
                }
            }
        }
        self.join_sizes(passed)
    }

    /// What a name stands for here.
    pub(super) fn lookup(&self, name: &str) -> Option<&Value> {
        self.locals.as_ref().unwrap_or(&self.scope).get(name)
    }

    /// With any attributes after it.
    pub(super) fn name(&mut self, name: &str, span: &Span) -> Result<Value> {
        if let Some(value) = constant(name) {
            return Ok(value);
        }
        let (first, rest) = name.split_once('.').unwrap_or((name, ""));
        let (mut value, rest) = match (name.strip_prefix('$'), self.lookup(first)) {
            (Some(path), _) => {
                let (node, rest) = self.matrix_node(path, span)?;
                (self.matrix_value(node)?, rest)
            }
            (None, Some(Value::Failed)) => {
                self.follows_error = true;
                return Err(self.undefined(name, span));
            }
            (None, Some(value)) => (value.clone(), rest),
            _ if is_word_for_text(name) => return Ok(text(name)),
            _ => return Err(self.undefined(name, span)),
        };
        for attribute in rest.split('.').filter(|_| !rest.is_empty()) {
            value = self.attribute(&value, attribute, span)?;
        }
        Ok(value)
    }

    /// The matrix value that the start of `path` names, and the attributes that follow.
    pub fn matrix_node<'p>(&self, path: &'p str, span: &Span) -> Result<(&'a Node, &'p str)> {
        self.point.get(path, span).map(|node| (node, "")).or_else(|error| {
            let found = path.rmatch_indices('.').find_map(|(at, _)| {
                Some((self.point.get(&path[..at], span).ok()?, &path[at + 1..]))
            });
            found.filter(|(node, _)| node.as_str().is_some()).ok_or(error)
        })
    }

    /// Whether text from a matrix is a call, a constant or a formula of names, and not just text.
    pub fn is_code(&self, node: &Node) -> bool {
        fn names(expr: &Expr) -> Vec<&str> {
            match &expr.form {
                Form::Name(name) => vec![name.split('.').next().unwrap_or(name)],
                form => form.children().into_iter().flat_map(names).collect(),
            }
        }
        let is_formula = |expr: Expr| {
            let names = names(&expr);
            names.iter().any(|name| self.scope.contains_key(*name))
                && names
                    .iter()
                    .all(|name| self.scope.contains_key(*name) || RESERVED.contains(name))
        };
        let Some(text) = node.as_str() else { return false };
        text.contains(['(', '$'])
            || RESERVED.contains(&text.trim_start_matches('-'))
            || self.scope.contains_key(text)
            || (text.contains(|c: char| c.is_ascii_punctuation() && c != '_')
                && syntax::expression(node).is_ok_and(is_formula))
    }

    fn matrix_value(&mut self, node: &Node) -> Result<Value> {
        Ok(match &node.value {
            document::Value::Null => NONE,
            document::Value::Bool(value) => truth(*value),
            document::Value::Int(value) => int(*value),
            document::Value::Float(value) => float(*value),
            document::Value::List(items) => Value::List(
                items.iter().map(|item| self.matrix_value(item)).collect::<Result<_>>()?,
            ),
            document::Value::Table(_) => {
                let error = node.expected("one value");
                return Err(error.help("name a field of the table: `$key.field`"));
            }
            document::Value::Str(code) if self.is_code(node) => {
                self.hops += 1;
                if self.hops > MAX_HOPS {
                    let error = node.span.error(format!("`{code}` stands for itself"));
                    return Err(error.help("give it a value"));
                }
                let value = self.value(&syntax::expression(node)?)?;
                self.hops -= 1;
                value
            }
            document::Value::Str(value) => text(value),
        })
    }
}

fn constant(name: &str) -> Option<Value> {
    Some(match name.rsplit_once('.').unwrap_or(("", name)) {
        ("", "None" | "null") | ("torch" | "np", "newaxis") => NONE,
        ("", "True" | "true") => truth(true),
        ("", "False" | "false") => truth(false),
        ("" | "math" | "torch" | "np", "inf") => float(f64::INFINITY),
        ("" | "math" | "torch" | "np", "nan") => float(f64::NAN),
        ("math" | "torch" | "np", "pi") => float(std::f64::consts::PI),
        ("math" | "torch" | "np", "e") => float(std::f64::consts::E),
        _ => return None,
    })
}

/// A dtype or a memory format.
fn is_word_for_text(word: &str) -> bool {
    DType::parse(word).is_some() || word.ends_with("_format") || word.contains("channels_last")
}
