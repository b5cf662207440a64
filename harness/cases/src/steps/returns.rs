//! What the lines of a custom op's reference have besides: parameters, and results.

use twinsor_core::aten::{Kind, Literal, Param, Schema};
use twinsor_core::diagnostic::{Result, Span};

use super::StepBuilder;
use super::value::Value;
use crate::matrix::Point;
use crate::ops::Ops;
use crate::syntax::Expr;

/// What the last line so far gives.
pub struct Ending {
    pub values: Vec<Literal>,
    pub span: Span,
    /// Whether it is a `return`.
    pub is_explicit: bool,
}

impl<'a> StepBuilder<'a> {
    /// Its names are the parameters of `schema`.
    pub fn of_reference(point: &'a Point<'a>, ops: &'a Ops<'a>, schema: &'static Schema) -> Self {
        let bound = |&Param { name, ty, .. }: &Param| {
            let literal = match (ty.kind, ty.list) {
                (Kind::Tensor, None) => Literal::Tensor(name.into()),
                (Kind::Tensor, Some(_)) => Literal::Tensors(name.into()),
                _ => Literal::Parameter(name.into(), ty),
            };
            (name.into(), Value::Plain(literal))
        };
        let (scope, inputs) = (schema.params.iter().map(bound).collect(), schema.params.len());
        Self { scope, inputs, reference: Some(schema), ..Self::new(point, ops, []) }
    }

    /// What `name` holds, if a line assigns it one result.
    pub fn variable(&self, name: &str) -> Option<Literal> {
        let (at, _, value) = self.scope.get_full(name)?;
        let span = &self.ending.as_ref()?.span;
        value.literal(span).ok().filter(|_| at >= self.inputs)
    }

    /// A `return`, which stands at `span`.
    pub(super) fn give(&mut self, value: &Expr, span: &Span) -> Result<()> {
        if self.reference.is_none() {
            let help = "give the result a name: `y = ...`";
            return Err(span.error("only the reference of a custom op returns").help(help));
        }
        let found = self.line_value(value)?;
        let values = literals(&[found], &value.span)?;
        self.ending = Some(Ending { values, span: span.clone(), is_explicit: true });
        Ok(())
    }

    /// Notes what a line gives, which in a reference may be its results.
    pub(super) fn end_line(&mut self, values: &[Value], span: &Span) -> Result<()> {
        if self.reference.is_some() {
            let values = literals(values, span)?;
            self.ending = Some(Ending { values, span: span.clone(), is_explicit: false });
        }
        Ok(())
    }
}

/// Each of the results that `values` hold.
fn literals(values: &[Value], span: &Span) -> Result<Vec<Literal>> {
    let parts =
        values.iter().flat_map(|value| value.items().unwrap_or_else(|| vec![value.clone()]));
    parts.map(|part| part.literal(span)).collect()
}
