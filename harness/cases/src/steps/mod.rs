//! From the statements of `run`, `prepare` or a reference to steps.
//!
//! Each line is evaluated as Python would: constants are worked out, and each op on a tensor becomes
//! a step whose result has a temporary name, until an assignment gives it one.

mod assign;
mod attributes;
mod builtins;
mod calls;
mod constants;
mod evaluate;
mod facts;
mod functions;
mod indexing;
mod late;
mod operators;
mod returns;
mod shapes;
mod value;

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
pub use returns::Ending;
use twinsor_core::aten::Schema;
use twinsor_core::case::InputSpec;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Result, Span, suggest};
use twinsor_core::document::Node;
use twinsor_protocol::Step;

use self::facts::Facts;
use self::value::{Value, int, tensor};
use super::matrix::Point;
use super::ops::Ops;
use super::syntax::{self, Action};

/// Words that are values, and so cannot be names.
const RESERVED: [&str; 8] = ["None", "True", "False", "true", "false", "null", "inf", "nan"];

type Scope = IndexMap<String, Value>;

/// Turns lines into steps, and knows what each name stands for.
pub struct StepBuilder<'a> {
    point: &'a Point<'a>,
    ops: &'a Ops<'a>,
    scope: Scope,
    /// How many of the names were there before the first step.
    inputs: usize,
    /// The names of the function of `functions.toml` that is being evaluated, which hide the others.
    locals: Option<Scope>,
    /// What is known of each tensor without a run.
    facts: HashMap<String, Facts>,
    reference: Option<&'static Schema>,
    pub steps: Vec<Step>,
    /// The first step of the current line.
    line_start: usize,
    /// The tensor that the last line has assigned to a part of.
    stored: Option<(Value, Span)>,
    pub ending: Option<Ending>,
    /// Whether a line has an error, and so no step.
    pub has_failed: bool,
    temporaries: usize,
    /// The expressions, and the matrix values among them, that are being evaluated.
    depth: usize,
    hops: usize,
    /// Whether the current line uses the result of one with an error.
    follows_error: bool,
}

/// Fails unless a user may give `name` to a tensor.
pub fn check_name(name: &str, span: &Span) -> Result<()> {
    let is_word = name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !is_word || RESERVED.contains(&name) {
        let help =
            "a name starts with a letter, goes on with letters, digits or `_`, and is not a value";
        return Err(span.error(format!("`{name}` cannot be a name")).help(help));
    }
    Ok(())
}

impl<'a> StepBuilder<'a> {
    pub fn new(
        point: &'a Point<'a>,
        ops: &'a Ops<'a>,
        inputs: impl IntoIterator<Item = String>,
    ) -> Self {
        let scope: Scope = inputs.into_iter().map(|name| (name.clone(), tensor(name))).collect();
        Self {
            point,
            ops,
            inputs: scope.len(),
            scope,
            locals: None,
            facts: HashMap::new(),
            reference: None,
            steps: Vec::new(),
            line_start: 0,
            stored: None,
            ending: None,
            has_failed: false,
            temporaries: 0,
            depth: 0,
            hops: 0,
            follows_error: false,
        }
    }

    /// Lets lines ask for the shape and dtype of `input`. One that is cut into batches has no fixed
    /// length.
    pub fn describe(&mut self, input: &InputSpec, may_be_cut: bool) {
        let size =
            |(axis, size): (usize, &usize)| (axis > 0 || !may_be_cut).then_some(*size as i64);
        let shape = Some(input.shape.iter().enumerate().map(size).collect());
        let facts = Facts { shape, dtype: Some(input.dtype), ..Facts::default() };
        self.facts.insert(input.name.clone(), facts);
    }

    /// The steps so far. To those that follow, their results are inputs.
    pub fn end_preparation(&mut self) -> Vec<Step> {
        (self.inputs, self.stored) = (self.scope.len(), None);
        std::mem::take(&mut self.steps)
    }

    /// Gradients start from the last step. After `y[0] = 1`, that must give all of `y`.
    pub fn end_with_whole_tensor(&mut self) -> Result<()> {
        let Some((whole, span)) = self.stored.take() else { return Ok(()) };
        self.aten("alias", &[whole], &span).map(drop)
    }

    /// Adds the lines of `run`. False if they could not even be read, so that the names that they
    /// assign are not known.
    pub fn add(&mut self, run: &Node, to: &mut Diagnostics) -> bool {
        for text in run.items() {
            let Some(statements) = to.keep(syntax::statements(text)) else { return false };
            for statement in statements {
                (self.follows_error, self.depth, self.hops) = (false, 0, 0);
                self.line_start = self.steps.len();
                let Err(error) = self.statement(&statement) else { continue };
                self.has_failed = true;
                if !self.follows_error {
                    to.push(error);
                }
                if let Action::Assign { names, .. } = statement.action {
                    for (name, _) in names {
                        self.scope.entry(name).or_insert(Value::Failed);
                    }
                }
            }
        }
        true
    }

    /// The tensors of every name that `run` assigns.
    pub fn assigned(&self) -> Vec<String> {
        let named = self.scope.iter().skip(self.inputs).filter(|(name, _)| !name.starts_with('_'));
        let all: IndexSet<_> = named.flat_map(|(name, value)| tensors(name, value)).collect();
        all.into_iter().collect()
    }

    /// The tensors that an item of `outputs` names.
    pub fn output(&self, node: &Node) -> Result<Vec<String>> {
        let (name, span) = (node.str()?.replace('[', ".").replace(']', ""), &node.span);
        let (whole, part) = name.split_once('.').map_or((&*name, None), |(a, b)| (a, Some(b)));
        let value = self.scope.get(whole).ok_or_else(|| self.undefined(&name, span))?;
        let field = |part| value.fields().iter().position(|own| *own == part).map(|at| at as i64);
        let found = match part.map(|part| part.parse().ok().or_else(|| field(part))) {
            Some(Some(at)) if !matches!(value, Value::Failed) => {
                indexing::pick(value, &int(at), span)?.tensors()
            }
            Some(None) => return Err(self.undefined(&name, span)),
            _ => tensors(&name, value),
        };
        if found.is_empty() {
            let error = span.error(format!("`{name}` is a constant, which no runner computes"));
            return Err(error.help("list only tensors"));
        }
        Ok(found)
    }

    fn temporary(&mut self) -> String {
        self.temporaries += 1;
        format!("_t{}", self.temporaries - 1)
    }

    fn undefined(&self, name: &str, span: &Span) -> Diagnostic {
        let names = self.scope.keys().map(String::as_str).filter(|name| !name.starts_with('_'));
        let help = match name.split_once('.') {
            Some((tensor, "grad")) => {
                format!("to compare a gradient, list its input: `grad = [\"{tensor}\"]`")
            }
            Some((whole, _)) if self.scope.contains_key(whole) => {
                format!("pick a result by its position: `{whole}[0]`")
            }
            _ if self.reference.is_some() => format!(
                "{} A reference sees the arguments of its schema, and its own earlier lines",
                sentence(suggest(name, names))
            ),
            _ if self.scope.is_empty() => {
                format!("add it to [inputs]: `{name} = {{ shape = [2, 3] }}`")
            }
            _ => format!(
                "{} A name is an input or is assigned on an earlier line; text needs quotes",
                sentence(suggest(name, names))
            ),
        };
        span.error(format!("undefined name `{name}`")).help(help)
    }
}

fn sentence(text: String) -> String {
    if text.ends_with('?') { text } else { text + "." }
}

fn tensors(name: &str, value: &Value) -> Vec<String> {
    if let Value::Failed = value { vec![name.into()] } else { value.tensors() }
}
