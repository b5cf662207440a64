//! Python's own functions, where they are called on constants.

use twinsor_core::aten::{Kind, Literal};
use twinsor_core::diagnostic::{Result, Span};
use twinsor_protocol::{DType, Format};

use super::StepBuilder;
use super::calls::Passed;
use super::constants::{binary, number};
use super::value::{Value, float, int, text, truth, tuple};
use crate::syntax::Number;

/// A longer list belongs among the inputs, since each element takes a step.
const MAX_ELEMENTS: usize = 256;

type Real = fn(f64) -> f64;

/// With whether the result is an integer.
const MATH: [(&str, Real, bool); 13] = [
    ("math.sqrt", f64::sqrt, false),
    ("math.exp", libm::exp, false),
    ("math.log", libm::log, false),
    ("math.log2", libm::log2, false),
    ("math.log10", libm::log10, false),
    ("math.sin", libm::sin, false),
    ("math.cos", libm::cos, false),
    ("math.tanh", libm::tanh, false),
    ("math.floor", f64::floor, true),
    ("math.ceil", f64::ceil, true),
    ("round", f64::round_ties_even, true),
    ("int", f64::trunc, true),
    ("float", |value| value, false),
];

impl StepBuilder<'_> {
    /// `None` unless this is such a call.
    pub(super) fn builtin(
        &mut self,
        name: &str,
        passed: &[Passed],
        span: &Span,
    ) -> Result<Option<Value>> {
        if matches!(name, "torch.tensor" | "torch.as_tensor" | "tensor") {
            return self.tensor_call(passed, span).map(Some);
        }
        if passed.iter().any(|one| one.keyword.is_some()) {
            return Ok(None);
        }
        let values: Vec<_> = passed.iter().map(|one| &one.value).collect();
        let math = MATH.iter().find(|(own, ..)| *own == name);
        Ok(Some(match (name, &values[..], math) {
            ("_is_list", [value], _) => truth(value.items().is_some() || value.is_late_list()),
            ("_is_late", [value], _) => truth(value.late_type().is_some()),
            ("_is_tensor", [value], _) => truth(value.as_tensor().is_some()),
            ("len", [value], _) if value.as_tensor().is_some() => {
                let shape = self.attribute(value, "shape", span)?;
                self.index(&shape, &int(0), span)?
            }
            ("len", [value], _) if value.is_late_list() => {
                self.late("builtins.len", &values, Kind::Int, false, span)?
            }
            ("list" | "tuple", [value], _) if value.is_late_list() => (*value).clone(),
            ("len" | "list" | "tuple", [value], _) => {
                let unknown = || span.error(format!("`{name}` needs a list whose length is known"));
                let items = value.items().ok_or_else(unknown)?;
                match name {
                    "len" => int(items.len() as i64),
                    "list" => Value::List(items),
                    _ => tuple(items),
                }
            }
            ("str", [value], _) if value.is_integer() => {
                let unknown = || span.error("only a call of the op can tell this number");
                text(value.as_int().ok_or_else(unknown)?.to_string())
            }
            ("float", [Value::Plain(Literal::Str(typed))], _) => {
                float(typed.parse().map_err(|_| span.error(format!("`{typed}` is not a number")))?)
            }
            ("torch.finfo" | "torch.iinfo", [dtype], _) => self.limits(name, dtype, span)?,
            (_, [value], Some((.., is_whole))) if value.late_type().is_some() => {
                let function =
                    if name.contains('.') { name.into() } else { format!("builtins.{name}") };
                let kind = if *is_whole { Kind::Int } else { Kind::Float };
                self.late(&function, &values, kind, false, span)?
            }
            (_, [value], Some((_, function, is_whole))) if value.as_tensor().is_none() => {
                match number(value.known(span)?) {
                    Some(Number::Int(value)) if *is_whole => Some(int(value)),
                    Some(value) if *is_whole => Some(function(value.to_f64()))
                        .filter(|whole| whole.abs() < i64::MAX as f64)
                        .map(|whole| int(whole as i64)),
                    value => value.map(|value| float(function(value.to_f64()))),
                }
                .ok_or_else(|| span.error(format!("`{name}` cannot take this")))?
            }
            ("math.prod", [list], _) if list.is_late_list() => {
                self.late(name, &values, Kind::Int, false, span)?
            }
            ("math.prod", [Value::List(items) | Value::Tuple(items, _)], _) => items
                .iter()
                .try_fold(int(1), |all, one| self.binary("*", all, one.clone(), span))?,
            ("abs" | "min" | "max", [_, ..], _) if values.iter().all(|one| is_number(one)) => {
                self.extreme(name, &values, span)?
            }
            ("pow" | "math.pow", [a, b], _) if is_number(a) && is_number(b) => {
                let a = if name == "pow" {
                    (*a).clone()
                } else {
                    self.binary("*", (*a).clone(), float(1.0), span)?
                };
                self.binary("**", a, (*b).clone(), span)?
            }
            _ => return Ok(None),
        }))
    }

    fn extreme(&mut self, name: &str, values: &[&Value], span: &Span) -> Result<Value> {
        if values.len() <= 2 && values.iter().any(|value| value.late_type().is_some()) {
            let kind =
                if values.iter().all(|one| one.is_integer()) { Kind::Int } else { Kind::Scalar };
            return self.late(&format!("builtins.{name}"), values, kind, false, span);
        }
        let mut best = values[0].known(span)?.clone();
        let mut others: Vec<_> = values[1..].iter().map(|value| (*value).clone()).collect();
        if name == "abs" {
            others = vec![self.unary("-", best.clone(), span)?];
        }
        for other in others {
            let wins =
                binary(if name == "min" { "<" } else { ">" }, other.known(span)?, &best, span)?;
            if let Value::Plain(Literal::Bool(true)) = wins {
                best = other;
            }
        }
        Ok(best)
    }

    /// What `torch.finfo` or `torch.iinfo` tells of `dtype`.
    fn limits(&mut self, name: &str, dtype: &Value, span: &Span) -> Result<Value> {
        let is_float = name == "torch.finfo";
        let fields = if is_float { vec!["min", "max", "eps", "tiny"] } else { vec!["min", "max"] };
        if dtype.late_type().is_some() {
            let info = self.late(name, &[dtype], Kind::Other, false, span)?;
            let kind = if is_float { Kind::Float } else { Kind::Int };
            let field =
                |name| self.late("builtins.getattr", &[&info, &text(name)], kind, false, span);
            return Ok(Value::Tuple(
                fields.iter().copied().map(field).collect::<Result<_>>()?,
                fields,
            ));
        }
        let dtype =
            if let Literal::Str(name) = dtype.literal(span)? { DType::parse(&name) } else { None };
        let whole = |end: i128| end.try_into().ok().map(int);
        let values = dtype.and_then(|dtype| match (dtype.format(), dtype.integer_range()) {
            (Some(format), _) if is_float => {
                let least =
                    if format == Format::E8M0FNU { format.min_normal() } else { -format.max() };
                Some([least, format.max(), format.epsilon(), format.min_normal()].map(float).into())
            }
            (_, Some((least, most))) if !is_float => Some(vec![whole(least)?, whole(most)?]),
            _ => None,
        });
        let values =
            values.ok_or_else(|| span.error(format!("`{name}` does not go with this dtype")))?;
        Ok(Value::Tuple(values, fields))
    }

    /// `torch.tensor(data, dtype=None)`.
    fn tensor_call(&mut self, passed: &[Passed], span: &Span) -> Result<Value> {
        let named = |name| passed.iter().find(|one| one.keyword.as_deref() == Some(name));
        let is_known = |one: &Passed| match one.keyword.as_deref() {
            Some("device") => one.value.is_none(),
            keyword => keyword == Some("dtype"),
        };
        match passed {
            [data, rest @ ..] if data.keyword.is_none() && rest.iter().all(is_known) => {
                let dtype =
                    named("dtype").map(|one| one.value.clone()).filter(|one| !one.is_none());
                self.constant_tensor(&data.value, dtype, span)
            }
            _ => Err(span
                .error("these arguments do not fit")
                .help("call it as torch.tensor(data, dtype=None)")),
        }
    }

    /// Steps that make a tensor of a number or of nested lists. ATen has no op for that.
    pub(super) fn constant_tensor(
        &mut self,
        data: &Value,
        dtype: Option<Value>,
        span: &Span,
    ) -> Result<Value> {
        fn leaves(data: &Value) -> Vec<Value> {
            data.items().map_or(vec![data.clone()], |items| items.iter().flat_map(leaves).collect())
        }
        let all = leaves(data);
        if all.len() > MAX_ELEMENTS || all.iter().any(|leaf| leaf.as_tensor().is_some()) {
            let error = span.error(format!("this must be at most {MAX_ELEMENTS} numbers"));
            return Err(
                error.help("add a tensor to [inputs], with `values`; `stack` joins tensors")
            );
        }
        let has = |test: fn(&Value) -> bool| all.iter().any(test);
        let dtype = dtype.unwrap_or_else(|| {
            text(match () {
                _ if has(|leaf| matches!(leaf, Value::Plain(Literal::Complex(..)))) => "complex64",
                _ if all.is_empty() => "f32",
                _ if !has(|leaf| !matches!(leaf, Value::Plain(Literal::Bool(_)))) => "bool",
                _ if !has(|leaf| {
                    !leaf.is_integer() && !matches!(leaf, Value::Plain(Literal::Bool(_)))
                }) =>
                {
                    "i64"
                }
                _ => "f32",
            })
        });
        let (size, value) = match data.items() {
            None => (Vec::new(), data.clone()),
            Some(items) if items.is_empty() => (vec![int(0)], int(0)),
            Some(items) => {
                let item = |item| self.constant_tensor(item, Some(dtype.clone()), span);
                let items = items.iter().map(item).collect::<Result<_>>()?;
                return self.aten("stack", &[Value::List(items)], span);
            }
        };
        let dtype = Passed { keyword: Some("dtype".into()), ..Passed::new(dtype, span) };
        let passed = [Passed::new(Value::List(size), span), Passed::new(value, span), dtype];
        self.step("full", None, false, &passed, span)
    }
}

fn is_number(value: &Value) -> bool {
    number(value).is_some() || value.late_type().is_some() || matches!(value, Value::Unknown(_))
}
