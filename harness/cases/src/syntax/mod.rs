//! The lines of `run`: Python's assignments and expressions, and nothing else.

mod expression;
mod tokens;

use std::ops::Range;

use twinsor_core::diagnostic::{Result, Span};
use twinsor_core::document::Node;

pub use self::expression::too_deep;
use self::tokens::Parser;

/// The operators that can stand before `=`.
const UPDATES: [&str; 13] = ["**", "//", "<<", ">>", "+", "-", "*", "/", "%", "@", "&", "|", "^"];

#[derive(Debug)]
pub struct Statement {
    pub action: Action,
    pub value: Expr,
}

/// What a line does with its value.
#[derive(Debug)]
pub enum Action {
    /// `a, b = value`, or with no names just `value`.
    Assign {
        names: Vec<(String, Span)>,
        /// Whether a comma makes the names a tuple, even of one.
        unpacks: bool,
    },
    /// `x[index] = value`.
    Store(Expr),
    /// `x += value` and the like, with the operator.
    Update(Expr, &'static str),
    /// With the place of the word.
    Return(Span),
    /// `assert value, "message"`.
    Assert(Option<Expr>),
}

#[derive(Debug)]
pub struct Expr {
    pub form: Form,
    pub span: Span,
    /// The longest way down to a leaf.
    height: usize,
}

/// One of Python's real numbers.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// Each with its keyword, if it has one.
pub type Arguments = Vec<(Option<String>, Expr)>;

#[derive(Debug)]
pub enum Form {
    Number(Number),
    Imaginary(f64),
    Str(String),
    /// With any dots: `x`, `x.T`, `torch.float16`, `$pair.a`.
    Name(String),
    Ellipsis,
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    /// Of a name with any dots. The span of a call is that of its name.
    Call(String, Arguments),
    /// Of what is not just a name, as is a method.
    Attribute(Box<Expr>, String),
    Method(Box<Expr>, String, Arguments),
    Index(Box<Expr>, Box<Expr>),
    /// Start, end and step.
    Slice(Box<[Option<Expr>; 3]>),
    /// `*items`.
    Star(Box<Expr>),
    Unary(&'static str, Box<Expr>),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    /// `a if condition else b`, in that order.
    Choice(Box<[Expr; 3]>),
}

impl Form {
    pub fn children(&self) -> Vec<&Expr> {
        fn values(arguments: &Arguments) -> impl Iterator<Item = &Expr> {
            arguments.iter().map(|(_, value)| value)
        }
        match self {
            Self::Number(_) | Self::Imaginary(_) | Self::Str(_) | Self::Name(_) => Vec::new(),
            Self::Ellipsis => Vec::new(),
            Self::List(items) | Self::Tuple(items) => items.iter().collect(),
            Self::Call(_, arguments) => values(arguments).collect(),
            Self::Method(of, _, arguments) => {
                [&**of].into_iter().chain(values(arguments)).collect()
            }
            Self::Attribute(of, _) | Self::Star(of) | Self::Unary(_, of) => vec![of],
            Self::Index(a, b) | Self::Binary(_, a, b) => vec![a, b],
            Self::Slice(parts) => parts.iter().flatten().collect(),
            Self::Choice(parts) => parts.iter().collect(),
        }
    }
}

pub fn statements(node: &Node) -> Result<Vec<Statement>> {
    let mut parser = Parser::new(node)?;
    let mut statements = Vec::new();
    while parser.peek().is_some() {
        if parser.eat("\n") || parser.eat(";") {
            continue;
        }
        statements.push(parser.statement()?);
        if !parser.is_at_end() {
            return Err(parser.unexpected("the end of the line"));
        }
    }
    Ok(statements)
}

/// A matrix value that holds one expression.
pub fn expression(node: &Node) -> Result<Expr> {
    let mut parser = Parser::new(node)?;
    parser.brackets = 1;
    let expr = parser.expression()?;
    parser.brackets = 0;
    while parser.eat("\n") {}
    if parser.peek().is_some() { Err(parser.unexpected("the end")) } else { Ok(expr) }
}

/// Where `range` of a node's text lies in the file, whose quotes and escapes it has lost.
pub fn locate(node: &Node, range: Range<usize>) -> Span {
    let (whole, raw, text) = (&node.span, node.span.text(), node.as_str().unwrap_or_default());
    if let Some(base) = raw.find(text) {
        return whole.part(base + range.start..base + range.end);
    }
    let wanted = &text[range.clone()];
    let earlier = text[..range.start].matches(wanted).count();
    let found = raw.match_indices(wanted).nth(earlier).filter(|_| !wanted.is_empty());
    found.map_or_else(|| whole.clone(), |(at, _)| whole.part(at..at + wanted.len()))
}

impl Parser<'_> {
    fn statement(&mut self) -> Result<Statement> {
        let start = self.at;
        let word = self.name();
        let span = self.span(start);
        match word.filter(|_| !matches!(self.peek(), Some('=' | ','))) {
            Some("return") => {
                return Ok(Statement { action: Action::Return(span), value: self.values()? });
            }
            Some("assert") => {
                let value = self.expression()?;
                let message = self.eat(",").then(|| self.expression()).transpose()?;
                return Ok(Statement { action: Action::Assert(message), value });
            }
            _ => self.at = start,
        }
        if let Some(action) = self.names() {
            if self.is_at_end() {
                return Err(self.unexpected("a value"));
            }
            return Ok(Statement { action, value: self.values()? });
        }
        self.at = start;
        let first = self.expression()?;
        let update = UPDATES.into_iter().find(|sign| self.eat(&format!("{sign}=")));
        let action = match update {
            Some(sign) => Action::Update(first, sign),
            None if self.eat_assignment() => Action::Store(first),
            None => {
                let action = Action::Assign { names: Vec::new(), unpacks: false };
                return Ok(Statement { action, value: first });
            }
        };
        Ok(Statement { action, value: self.expression()? })
    }

    /// The names before an `=`.
    fn names(&mut self) -> Option<Action> {
        let (mut names, mut unpacks) = (Vec::new(), false);
        let is_bracketed = self.eat("(");
        while let Some(name) = self.name() {
            names.push((name.into(), self.span(self.at - name.len())));
            if !self.eat(",") {
                break;
            }
            unpacks = true;
        }
        (!names.is_empty() && (!is_bracketed || self.eat(")")) && self.eat_assignment())
            .then_some(Action::Assign { names, unpacks })
    }

    /// The rest of the line: one value, or else a tuple of them.
    fn values(&mut self) -> Result<Expr> {
        self.peek();
        let (start, mut items) = (self.at, Vec::new());
        while !self.is_at_end() {
            items.push(self.expression()?);
            if !self.eat(",") {
                break;
            }
        }
        match items.len() {
            1 => Ok(items.remove(0)),
            _ => self.node(Form::Tuple(items), start),
        }
    }
}
