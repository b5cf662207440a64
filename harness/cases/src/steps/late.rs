//! In a reference, the sizes and numbers that only a call can tell. The oracle works them out, in
//! steps that no runner sees.

use twinsor_core::aten::{Kind, List, Literal, Type};
use twinsor_core::case::PYTHON_STEP;
use twinsor_core::diagnostic::{Result, Span};
use twinsor_protocol::{Arg, Step};

use super::StepBuilder;
use super::calls::Passed;
use super::value::Value;

const COMPARISONS: [&str; 6] = ["lt", "le", "gt", "ge", "eq", "ne"];

impl StepBuilder<'_> {
    /// A call of one of Python's functions, such as `math.sqrt`, that gives a `kind` or a list of them.
    pub(super) fn late(
        &mut self,
        function: &str,
        values: &[&Value],
        kind: Kind,
        is_list: bool,
        span: &Span,
    ) -> Result<Value> {
        let mut args = std::collections::BTreeMap::new();
        for (at, value) in values.iter().enumerate() {
            let unfit = || span.error(format!("`{function}` cannot take {}", value.noun()));
            args.insert(at.to_string(), arg(&value.literal(span)?).ok_or_else(unfit)?);
        }
        let name = self.temporary();
        let (op, overload) = (PYTHON_STEP.into(), function.into());
        self.steps.push(Step {
            op,
            overload,
            results: vec![name.clone()],
            args,
            mutates: Vec::new(),
        });
        let list = is_list.then_some(List { length: None, has_optional_items: false });
        Ok(Value::Plain(Literal::Parameter(name, Type { kind, is_optional: false, list })))
    }

    /// `function` is from Python's module `operator`.
    pub(super) fn late_operator(
        &mut self,
        function: &str,
        operands: &[Value],
        span: &Span,
    ) -> Result<Value> {
        let is_list = operands.iter().any(|one| one.is_late_list() || one.items().is_some());
        let kind = match function {
            _ if COMPARISONS.contains(&function) => Kind::Bool,
            "truediv" => Kind::Float,
            _ if is_list || operands.iter().all(Value::is_integer) => Kind::Int,
            _ => Kind::Scalar,
        };
        let operands: Vec<_> = operands.iter().collect();
        self.late(
            &format!("operator.{function}"),
            &operands,
            kind,
            is_list && kind == Kind::Int,
            span,
        )
    }

    /// `list[index]`.
    pub(super) fn late_item(&mut self, list: &Value, index: &Value, span: &Span) -> Result<Value> {
        let kind = list.late_type().map_or(Kind::Int, |ty| ty.kind);
        let slice = match index {
            Value::Slice(bounds) => {
                Some(self.late("builtins.slice", &bounds.each_ref(), Kind::Other, false, span)?)
            }
            _ => None,
        };
        let operands = [list, slice.as_ref().unwrap_or(index)];
        self.late("operator.getitem", &operands, kind, slice.is_some(), span)
    }

    /// In `x.view(*x.shape[:-1], 2, -1)`, joins the sizes into one list, as their number is not known.
    pub(super) fn join_sizes(&mut self, mut passed: Vec<Passed>) -> Result<Vec<Passed>> {
        let is_size =
            |one: &Passed| one.keyword.is_none() && (one.is_spread || one.value.is_integer());
        let Some(at) = passed.iter().position(|one| one.is_spread) else { return Ok(passed) };
        let start = passed[..at].iter().rposition(|one| !is_size(one)).map_or(0, |last| last + 1);
        let end = at + passed[at..].iter().take_while(|one| is_size(one)).count();
        let mut joined = passed[at].clone();
        let listed =
            |one: Passed| if one.is_spread { one.value } else { Value::List(vec![one.value]) };
        let mut lists = passed.drain(start..end).map(listed).collect::<Vec<_>>().into_iter();
        let first = lists.next().unwrap_or(Value::List(Vec::new()));
        joined.value =
            lists.try_fold(first, |all, next| self.binary("+", all, next, &joined.span))?;
        passed.insert(start, joined);
        Ok(passed)
    }
}

fn arg(literal: &Literal) -> Option<Arg> {
    Some(match literal {
        Literal::None => Arg::None,
        Literal::Bool(value) => Arg::Bool(*value),
        Literal::Int(value) => Arg::Int(*value),
        Literal::Float(value) => Arg::Float(*value),
        Literal::Str(text) => Arg::Str(text.clone()),
        Literal::Tensor(name) | Literal::Parameter(name, _) => Arg::Tensor(name.clone()),
        Literal::List(items) => Arg::List(items.iter().map(arg).collect::<Option<_>>()?),
        Literal::Complex(re, im) => Arg::Complex(*re, *im),
        Literal::Tensors(_) => return None,
    })
}
