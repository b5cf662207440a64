//! Calls: of ops, of methods, and of Python's own functions.

use twinsor_core::aten::{self, Kind, Literal, Schema};
use twinsor_core::diagnostic::{Result, Span, closest};
use twinsor_protocol::Step;

use super::value::Value;
use super::{StepBuilder, functions};
use crate::bind::{Argument, Bound, Call, bind, bind_among};
use crate::syntax::Arguments;

/// Arguments without names would suit ATen's op of such a name too, and mean something else.
const REORDERED: [&str; 6] =
    ["embedding", "batch_norm", "instance_norm", "unfold", "max_unpool", "stft"];

/// An argument that has been evaluated.
#[derive(Clone)]
pub struct Passed {
    pub keyword: Option<String>,
    pub value: Value,
    pub span: Span,
    /// Whether it is `*list`, of a length that only a call of the reference can tell.
    pub is_spread: bool,
}

impl Passed {
    pub fn new(value: Value, span: &Span) -> Self {
        Self { keyword: None, value, span: span.clone(), is_spread: false }
    }
}

impl<'a> StepBuilder<'a> {
    /// `name(arguments)`, where the name may be a tensor's with a method after it.
    pub(super) fn call(&mut self, name: &str, arguments: &Arguments, span: &Span) -> Result<Value> {
        if let Some((receiver, method)) = name.rsplit_once('.')
            && self.is_method(name, arguments, span)
        {
            let of = self.name(receiver, span)?;
            return self.method(of, method, arguments, span);
        }
        let (name, span) = self.op_name(name, span)?;
        let passed = self.arguments(arguments)?;
        if let Some(value) = self.builtin(&name, &passed, &span)? {
            return Ok(value);
        }
        match self.ops.schema(&name, &span)? {
            Some(custom) => self.step(&name, Some(custom), false, &passed, &span),
            None => self.function_or_op(&name, false, &passed, &span),
        }
    }

    /// A tensor may be named like an op, as in `sum.dim_IntList(sum, [0])`, or like a module.
    fn is_method(&self, name: &str, arguments: &Arguments, span: &Span) -> bool {
        match name.strip_prefix('$') {
            Some(path) => self.matrix_node(path, span).is_ok_and(|(_, rest)| !rest.is_empty()),
            None => {
                let is_op = || aten::resolve(name).is_ok() || functions::exact(name).is_some();
                self.lookup(name.split('.').next().unwrap_or(name)).is_some()
                    && (arguments.is_empty() || !is_op())
            }
        }
    }

    /// With the matrix's value in place of a `$key`. A function may keep a name in a variable.
    fn op_name(&self, typed: &str, span: &Span) -> Result<(String, Span)> {
        if let Some(Value::Plain(Literal::Str(name))) =
            self.locals.as_ref().and_then(|own| own.get(typed))
        {
            return Ok((name.clone(), span.clone()));
        }
        let Some((prefix, key)) = typed.split_once('$') else {
            return Ok((typed.into(), span.clone()));
        };
        let node = self.point.get(key, span)?;
        Ok((format!("{prefix}{}", node.str()?), node.span.clone()))
    }

    pub(super) fn method(
        &mut self,
        of: Value,
        name: &str,
        arguments: &Arguments,
        span: &Span,
    ) -> Result<Value> {
        let (name, span) = if name.contains('$') {
            self.op_name(name, span)?
        } else {
            (name.into(), span.clone())
        };
        if of.known(&span)?.as_tensor().is_none() {
            let error = span.error(format!("only a tensor has methods, and this is {}", of.noun()));
            return Err(error.help("pick one result first, as with `[0]` or `.values`"));
        }
        let mut passed = vec![Passed::new(of, &span)];
        passed.extend(self.arguments(arguments)?);
        let value = self.function_or_op(&name, true, &passed, &span)?;
        let step = self
            .steps
            .last()
            .filter(|step| step.results.first().map(String::as_str) == value.as_tensor());
        if let Some(schema) = step.and_then(|step| self.schema_of(step))
            && schema.results.first().is_some_and(|result| result.ty.kind != Kind::Tensor)
        {
            self.facts.entry(value.tensors().concat()).or_default().stands_for_number = true;
        }
        Ok(value)
    }

    /// A name that is spelled as in Python means Python's function, and a bare one ATen's op. If the
    /// arguments do not suit the one, they may suit the other.
    fn function_or_op(
        &mut self,
        name: &str,
        is_method: bool,
        passed: &[Passed],
        span: &Span,
    ) -> Result<Value> {
        let (steps, temporaries) = (self.steps.len(), self.temporaries);
        let exact = if is_method { functions::method(name) } else { functions::exact(name) };
        if let Some(function) = exact {
            return self.function(function, name, passed, span).or_else(|error| {
                let is_positional = passed.iter().any(|one| one.keyword.is_none());
                if is_positional && REORDERED.iter().any(|op| name.contains(op)) {
                    return Err(error);
                }
                self.steps.truncate(steps);
                self.temporaries = temporaries;
                self.step(name, None, is_method, passed, span).map_err(|_| error)
            });
        }
        self.step(name, None, is_method, passed, span).or_else(|error| {
            let is_op = aten::resolve(name).is_ok();
            match functions::fallback(name).filter(|_| !is_method) {
                Some(function) => (self.function(function, name, passed, span))
                    .map_err(|own| if is_op { error } else { own }),
                None if is_op => Err(error),
                None => Err(match closest(name, functions::spellings(name, is_method)) {
                    Some(name) => error.help(format!("did you mean `{name}`?")),
                    None => error,
                }),
            }
        })
    }

    /// A step of one of ATen's ops.
    pub(super) fn aten(&mut self, op: &str, values: &[Value], span: &Span) -> Result<Value> {
        let passed: Vec<_> = values.iter().map(|value| Passed::new(value.clone(), span)).collect();
        self.step(op, None, false, &passed, span)
    }

    pub(super) fn step(
        &mut self,
        name: &str,
        custom: Option<&'static Schema>,
        is_method: bool,
        passed: &[Passed],
        span: &Span,
    ) -> Result<Value> {
        let mut arguments = Vec::new();
        for Passed { keyword, value, span, .. } in passed {
            if self.facts_of(value).stands_for_number && self.reference.is_none() {
                let error = span.error("this is a Python number that only a run can tell");
                return Err(error.help("pass the tensor itself, without `.item()`"));
            }
            let value = value.literal(span)?;
            arguments.push(Argument { keyword: keyword.clone(), value, span: span.clone() });
        }
        let call = Call { name, span, is_method, arguments: &arguments };
        let Bound { schema, args } = match custom {
            Some(custom) => bind_among(&call, &[custom])?,
            None => bind(&call)?,
        };
        let value = match schema.returns[..] {
            [] => super::value::NONE,
            _ => Value::returned(&self.temporary(), schema),
        };
        let step = Step {
            op: schema.op.into(),
            overload: schema.overload.into(),
            results: value.tensors(),
            args: schema.params.iter().map(|param| param.name.to_string()).zip(args).collect(),
            mutates: Vec::new(),
        };
        self.learn(&step, schema, span)?;
        self.steps.push(step);
        Ok(value)
    }

    pub(super) fn schema_of(&self, step: &Step) -> Option<&'static Schema> {
        match self.ops.find(&step.op) {
            Some((name, _)) => self.ops.signature(name).ok(),
            None => aten::overloads(&step.op)?.iter().find(|own| own.overload == step.overload),
        }
    }
}
