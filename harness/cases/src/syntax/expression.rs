//! Expressions, with Python's precedence.

use twinsor_core::diagnostic::{Diagnostic, Result, Span};

use super::tokens::Parser;
use super::{Arguments, Expr, Form};

/// These keep what walks an expression within a thread's stack.
const MAX_BRACKETS: usize = 64;
const MAX_HEIGHT: usize = 200;

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const SIGN: u8 = 11;

/// Each with how tightly it binds. One that starts with another comes before it.
#[rustfmt::skip]
const OPERATORS: [(&str, u8); 25] = [
    ("**", 12),
    ("//", 10), ("*", 10), ("/", 10), ("%", 10), ("@", 10),
    ("+", 9), ("-", 9),
    ("<<", 8), (">>", 8),
    ("&", 7), ("^", 6), ("|", 5),
    ("<=", 4), (">=", 4), ("<", 4), (">", 4), ("==", 4), ("!=", 4),
    ("is not", 4), ("is", 4), ("not in", 4), ("in", 4),
    ("and", 2), ("or", 1),
];

const LEAST_INTEGER: &str = "-9223372036854775808";

pub fn too_deep(span: &Span) -> Diagnostic {
    span.error("this is nested too deeply").help("give the inner parts names")
}

impl Parser<'_> {
    /// What has been read since `start`.
    pub(super) fn node(&self, form: Form, start: usize) -> Result<Expr> {
        placed(form, self.span(start))
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.peek();
        let start = self.at;
        let value = self.operation(0)?;
        if !self.eat_words("if") {
            return Ok(value);
        }
        let condition = self.operation(0)?;
        if !self.eat_words("else") {
            return Err(self.unexpected("`else`"));
        }
        self.nesting += 1;
        let other = self.expression()?;
        self.nesting -= 1;
        self.node(Form::Choice(Box::new([value, condition, other])), start)
    }

    /// Up to the first operator that binds no more tightly than `above`.
    fn operation(&mut self, above: u8) -> Result<Expr> {
        self.peek();
        let start = self.at;
        self.nesting += 1;
        if self.nesting > MAX_HEIGHT {
            return Err(too_deep(&self.span(start)));
        }
        let mut left = match self.prefix() {
            Some((sign, level)) => {
                let operand = self.operation(level)?;
                self.node(Form::Unary(sign, Box::new(operand)), start)?
            }
            None => self.chain()?,
        };
        let mut has_compared = false;
        while let Some((sign, level)) = self.operator(above) {
            let right = self.operation(if sign == "**" { SIGN } else { level })?;
            left = self.node(Form::Binary(sign, Box::new(left), Box::new(right)), start)?;
            if level == COMPARISON && std::mem::replace(&mut has_compared, true) {
                let error = left.span.error("comparisons cannot be chained");
                return Err(error.help("put each in brackets: `(a < x) & (x < b)`"));
            }
        }
        self.nesting -= 1;
        Ok(left)
    }

    fn prefix(&mut self) -> Option<(&'static str, u8)> {
        let start = self.at;
        // A tensor may have this name.
        if self.eat_words("not") && !self.is_at_end() && !self.rest().starts_with([',', ')', ']']) {
            return Some(("not", NOT));
        }
        self.at = start;
        let is_number = self.rest().starts_with(LEAST_INTEGER);
        ["-", "+", "~"].into_iter().find(|sign| !is_number && self.eat(sign)).zip(Some(SIGN))
    }

    fn operator(&mut self, above: u8) -> Option<(&'static str, u8)> {
        let start = self.at;
        if matches!(self.peek(), None | Some(',' | ')' | ']' | '\n')) {
            return None;
        }
        let found =
            OPERATORS.into_iter().find(|(sign, _)| match sign.starts_with(char::is_alphabetic) {
                true => self.eat_words(sign),
                false => self.eat(sign),
            });
        let found = found.filter(|(_, level)| *level > above && self.peek() != Some('='));
        if found.is_none() {
            self.at = start;
        }
        found
    }

    /// A value with its indices, attributes and methods.
    fn chain(&mut self) -> Result<Expr> {
        let start = self.at;
        let mut expr = self.atom()?;
        loop {
            expr = if self.eat("[") {
                let index = self.subscript()?;
                self.node(Form::Index(Box::new(expr), Box::new(index)), start)?
            } else if self.eat(".") {
                let name = self.word();
                if name.is_empty() {
                    return Err(self.unexpected("a method's name"));
                }
                let span = self.span(self.at - name.len());
                let form = match self.eat("(") {
                    true => Form::Method(Box::new(expr), name.into(), self.arguments(")")?.0),
                    false => Form::Attribute(Box::new(expr), name.into()),
                };
                placed(form, span)?
            } else {
                return Ok(expr);
            };
        }
    }

    fn atom(&mut self) -> Result<Expr> {
        let (first, start) = (self.peek(), self.at);
        let form = match (self.name(), first) {
            (Some(name), _) => {
                let span = self.span(start);
                return match self.eat("(") {
                    true => placed(Form::Call(name.into(), self.arguments(")")?.0), span),
                    false => placed(Form::Name(name.into()), span),
                };
            }
            (_, Some(open @ ('[' | '('))) => {
                self.at += 1;
                let (items, has_comma) = self.arguments(if open == '[' { "]" } else { ")" })?;
                if let Some((_, item)) = items.iter().find(|(keyword, _)| keyword.is_some()) {
                    let error = item.span.error("the items of a list have no names");
                    return Err(error.help("remove the name and its `=`"));
                }
                let mut items: Vec<_> = items.into_iter().map(|(_, item)| item).collect();
                match open {
                    '[' => Form::List(items),
                    _ if items.len() == 1 && !has_comma => return Ok(items.remove(0)),
                    _ => Form::Tuple(items),
                }
            }
            (_, Some(quote @ ('"' | '\''))) => self.string(quote)?,
            _ if self.eat("...") => Form::Ellipsis,
            (_, Some('0'..='9' | '.' | '-')) => self.number()?,
            _ => return Err(self.unexpected("a value")),
        };
        self.node(form, start)
    }

    /// What lies before the bracket `close`, and whether there was a comma.
    fn items<T>(
        &mut self,
        close: &str,
        item: impl Fn(&mut Self, &[T]) -> Result<T>,
    ) -> Result<(Vec<T>, bool)> {
        self.brackets += 1;
        if self.brackets > MAX_BRACKETS {
            return Err(too_deep(&self.span(self.at)));
        }
        let (mut items, mut has_comma) = (Vec::new(), false);
        while !self.eat(close) {
            items.push(item(self, &items)?);
            if self.eat(",") {
                has_comma = true;
            } else if !self.rest().starts_with(close) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        self.brackets -= 1;
        Ok((items, has_comma))
    }

    fn arguments(&mut self, close: &str) -> Result<(Arguments, bool)> {
        self.items(close, |parser, earlier: &[(Option<String>, Expr)]| {
            let start = parser.at;
            let keyword = parser.name().filter(|_| parser.eat_assignment()).map(String::from);
            if keyword.is_some() {
                let mut item = parser.expression()?;
                // Calls and names keep their own place, for errors of their own.
                if !matches!(item.form, Form::Name(_) | Form::Call(..) | Form::Method(..)) {
                    item.span = parser.span(start);
                }
                return Ok((keyword, item));
            }
            parser.at = start;
            let item = match parser.eat("*") {
                true => {
                    let items = parser.expression()?;
                    parser.node(Form::Star(Box::new(items)), start)?
                }
                false => parser.expression()?,
            };
            if earlier.last().is_some_and(|(keyword, _)| keyword.is_some()) {
                let error = item.span.error("an argument without a name follows one with a name");
                return Err(error.help("name it too, or move it forward"));
            }
            Ok((None, item))
        })
    }

    /// What follows the `[` of an index.
    fn subscript(&mut self) -> Result<Expr> {
        if self.peek() == Some(']') {
            return Err(self.unexpected("an index"));
        }
        let start = self.at;
        let (mut items, has_comma) = self.items("]", |parser, _| parser.slice())?;
        if has_comma { self.node(Form::Tuple(items), start) } else { Ok(items.remove(0)) }
    }

    /// Or a plain index.
    fn slice(&mut self) -> Result<Expr> {
        let start = self.at;
        let bound = |parser: &mut Self| {
            (!parser.rest().starts_with([':', ',', ']'])).then(|| parser.expression()).transpose()
        };
        let first = bound(self)?;
        if !self.eat(":") {
            return first.ok_or_else(|| self.unexpected("an index"));
        }
        let end = bound(self)?;
        let step = if self.eat(":") { bound(self)? } else { None };
        self.node(Form::Slice(Box::new([first, end, step])), start)
    }
}

fn placed(form: Form, span: Span) -> Result<Expr> {
    let height = 1 + form.children().iter().map(|child| child.height).max().unwrap_or(0);
    if height > MAX_HEIGHT { Err(too_deep(&span)) } else { Ok(Expr { form, span, height }) }
}
