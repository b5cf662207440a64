//! Statements, and the names that they give to results.

use twinsor_core::aten::{Literal, Returned, Schema};
use twinsor_core::diagnostic::{Result, Span};
use twinsor_core::text::counted;
use twinsor_protocol::Arg;

use super::value::{Value, int};
use super::{StepBuilder, check_name, indexing};
use crate::syntax::{Action, Expr, Form, Statement};

type Names = [(String, Span)];

impl StepBuilder<'_> {
    pub(super) fn statement(&mut self, Statement { action, value }: &Statement) -> Result<()> {
        let span = &value.span;
        if self.ending.as_ref().is_some_and(|ending| ending.is_explicit) {
            return Err(span.error("this line comes after `return`").help("move it up"));
        }
        let values = match action {
            Action::Return(word) => return self.give(value, word),
            Action::Assert(message) => return self.check(value, message.as_ref()),
            Action::Assign { names, unpacks } => {
                let found = self.line_value(value)?;
                if names.is_empty()
                    && self.steps.len() == self.line_start
                    && self.reference.is_none()
                {
                    let help = "a line looks like `y = softmax(x, dim=-1)` or `y = x @ w + 1`";
                    return Err(span.error("this line does nothing").help(help));
                }
                self.assign(names, *unpacks, found, span)?
            }
            Action::Store(target) => {
                let new = self.value(value)?;
                let (whole, index) = self.place(target)?;
                return self.store_line(whole, &index, new, &target.span);
            }
            Action::Update(target, sign) if matches!(target.form, Form::Index(..)) => {
                let (whole, index) = self.place(target)?;
                let part = self.index(&whole, &index, &target.span)?;
                let is_view = indexing::is_basic(&index) && *sign != "@";
                if let Some(facts) = part.as_tensor().and_then(|name| self.facts.get_mut(name)) {
                    // It is stored again below.
                    facts.stands_for_view = false;
                }
                let operand = self.value(value)?;
                let new = self.update(sign, part, operand, span)?;
                if !is_view {
                    return self.store_line(whole, &index, new, &target.span);
                }
                self.stored = Some((whole.clone(), span.clone()));
                return self.end_line(&[whole], span);
            }
            Action::Update(target, sign) => {
                let (old, operand) = (self.value(target)?, self.value(value)?);
                let is_in_place = old.as_tensor().is_some() && *sign != "@";
                let new = self.update(sign, old, operand, span)?;
                match &target.form {
                    _ if is_in_place => vec![new],
                    Form::Name(name) => {
                        self.assign(&[(name.clone(), target.span.clone())], false, new, span)?
                    }
                    _ => return Err(target.span.error("only a name or an index can be assigned")),
                }
            }
        };
        if self.steps.len() > self.line_start {
            self.stored = None;
        }
        self.end_line(&values, span)
    }

    pub(super) fn check(&mut self, condition: &Expr, message: Option<&Expr>) -> Result<()> {
        if self.condition(condition)? {
            return Ok(());
        }
        Err(condition.span.error(match message.map(|message| self.value(message)).transpose()? {
            Some(Value::Plain(Literal::Str(message))) => message,
            _ => "this does not hold".into(),
        }))
    }

    /// The tensor and the index of `x[index]`.
    fn place(&mut self, target: &Expr) -> Result<(Value, Value)> {
        if let Form::Index(whole, index) = &target.form
            && let whole @ Value::Plain(Literal::Tensor(_)) = self.value(whole)?
        {
            return Ok((whole, self.value(index)?));
        }
        let error = target.span.error("only a name or a part of a tensor can be assigned");
        Err(error.help("as in `y = x + 1` or `x[0] = 1`"))
    }

    fn store_line(&mut self, whole: Value, index: &Value, new: Value, span: &Span) -> Result<()> {
        self.store(&whole, index, new, span)?;
        self.stored = Some((whole.clone(), span.clone()));
        self.end_line(&[whole], span)
    }

    /// Returns what each name then stands for.
    fn assign(
        &mut self,
        names: &Names,
        unpacks: bool,
        mut value: Value,
        span: &Span,
    ) -> Result<Vec<Value>> {
        for (at, (name, span)) in names.iter().enumerate().filter(|(_, (name, _))| name != "_") {
            check_name(name, span)?;
            let is_input = self.scope.get_index_of(name).is_some_and(|at| at < self.inputs);
            if (is_input && self.reference.is_none())
                || names[..at].iter().any(|own| own.0 == *name)
            {
                let help = format!("an input keeps its name; call this one `{name}2`");
                return Err(span.error(format!("`{name}` is already taken")).help(help));
            }
        }
        if names.is_empty() {
            return Ok(vec![value]);
        }
        let is_taken = |(name, _): &(String, Span)| self.scope.contains_key(name);
        // Only the oracle sees the names of a reference's steps.
        let keeps_names = self.reference.is_some() && names.iter().any(is_taken);
        for (name, _) in names.iter().filter(|_| !keeps_names) {
            if self.scope.contains_key(name) {
                // What the name stood for goes on without one, and is no longer compared.
                let temporary = self.temporary();
                self.rename(name, &temporary, 0, std::slice::from_mut(&mut value));
            }
        }
        if let Some(values) =
            (!keeps_names).then(|| self.name_last_step(names, unpacks, &value)).flatten()
        {
            return values;
        }
        let mut values = if unpacks { unpack(&value, names)? } else { vec![value] };
        for (at, (name, _)) in names.iter().enumerate().filter(|(_, (name, _))| name != "_") {
            if let Some(own) = values[at].holder().filter(|_| !keeps_names).map(String::from) {
                let mut made = self.steps[self.line_start..].iter().flat_map(|step| &step.results);
                let is_new = own.starts_with('_') && made.any(|result| variable(result) == own);
                if is_new {
                    self.rename(&own, name, self.line_start, &mut values);
                } else if values[at].as_tensor().is_some() && self.reference.is_none() {
                    values[at] = self.aten("alias", &values[at..=at], span)?;
                    let alias = values[at].holder().unwrap_or_default().to_string();
                    self.rename(&alias, name, self.line_start, &mut values);
                }
            }
            self.scope.insert(name.clone(), values[at].clone().bounded(span)?);
        }
        Ok(values)
    }

    /// Gives `names` to the results of the last step, if `value` is all of them or one of them.
    fn name_last_step(
        &mut self,
        names: &Names,
        unpacks: bool,
        value: &Value,
    ) -> Option<Result<Vec<Value>>> {
        let step = self.steps[self.line_start..].last()?;
        let (holder, held) = (variable(step.results.first()?).to_string(), value.holder()?);
        let schema = self.schema_of(step)?;
        let mut names: Vec<_> = names.iter().map(|(name, span)| (name.as_str(), span)).collect();
        let span = names[0].1;
        let mut picked = None;
        if held != holder {
            let is_pick = !unpacks && schema.returns.iter().all(|part| *part == Returned::One);
            let at = step.results.iter().position(|own| own == held).filter(|_| is_pick)?;
            let only = std::mem::replace(&mut names, vec![("_", span); step.results.len()]);
            (names[at], picked) = (only[0], Some(at));
        } else if unpacks && schema.returns == [Returned::One] {
            return Some(Err(miscount(schema, names.len(), span)));
        }
        if holder == format!("_t{}", self.temporaries - 1) {
            self.temporaries -= 1;
        }
        let is_split = unpacks || picked.is_some();
        if is_split && schema.returns != [Returned::List] && names.len() != schema.returns.len() {
            return Some(Err(miscount(schema, names.len(), span)));
        }
        let old = self.take_facts(&holder);
        let mut values = Vec::new();
        for (at, (name, _)) in names.into_iter().enumerate() {
            let own = if name == "_" { self.temporary() } else { name.into() };
            let value = match schema.returns[..] {
                _ if !is_split => Value::returned(&own, schema),
                [Returned::List] => Value::result(own.clone(), Returned::One),
                _ => Value::result(own.clone(), schema.returns[at]),
            };
            for (part, facts) in &old {
                if !is_split {
                    self.facts.insert(format!("{own}{part}"), facts.clone());
                } else if *part == format!(".{at}") || part == ".*" {
                    self.facts.insert(own.clone(), facts.clone());
                }
            }
            if name != "_" {
                self.scope.insert(own, value.clone());
            }
            values.push(value);
        }
        self.steps.last_mut()?.results = values.iter().flat_map(Value::tensors).collect();
        Some(Ok(picked.map_or(values.clone(), |at| vec![values[at].clone()])))
    }

    /// Removes what is known of the results of the last step, each with what follows `holder` in
    /// its name.
    fn take_facts(&mut self, holder: &str) -> Vec<(String, super::Facts)> {
        let results = self.steps.last().into_iter().flat_map(|step| &step.results);
        let taken = |name: &String| Some((name[holder.len()..].into(), self.facts.remove(name)?));
        results.filter_map(taken).collect()
    }

    /// In the steps from `first` on, in every name's value, and in `pending`.
    fn rename(&mut self, from: &str, to: &str, first: usize, pending: &mut [Value]) {
        let change = |name: &mut String| {
            if variable(name) == from {
                name.replace_range(..from.len(), to);
            }
        };
        fn within(arg: &mut Arg, change: &impl Fn(&mut String)) {
            match arg {
                Arg::Tensor(name) => change(name),
                Arg::List(items) => items.iter_mut().for_each(|item| within(item, change)),
                _ => {}
            }
        }
        for step in &mut self.steps[first..] {
            step.args.values_mut().for_each(|arg| within(arg, &change));
            for name in step.results.iter_mut().filter(|name| variable(name) == from) {
                let facts = self.facts.remove(name);
                change(name);
                self.facts.extend(facts.map(|facts| (name.clone(), facts)));
            }
        }
        let stored = self.stored.iter_mut().map(|(whole, _)| whole);
        self.scope
            .values_mut()
            .chain(pending)
            .chain(stored)
            .for_each(|value| value.rename(&change));
    }
}

/// The name that holds the tensor `name`, which may be one of its items.
fn variable(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn miscount(schema: &Schema, names: usize, span: &Span) -> twinsor_core::diagnostic::Diagnostic {
    let results = counted(schema.returns.len(), "result");
    let error = span.error(format!("`{}` returns {results} here, not {names}", schema.op));
    error.help("give each result a name, or `_`")
}

/// One item of `value` for each of `names`.
pub fn unpack(value: &Value, names: &Names) -> Result<Vec<Value>> {
    let (span, count) = (&names[0].1, names.len());
    match value.items() {
        Some(items) if items.len() == count => Ok(items),
        None if value.is_late_list() || matches!(value, Value::Plain(Literal::Tensors(_))) => {
            (0..count).map(|at| indexing::pick(value, &int(at as i64), span)).collect()
        }
        items => {
            let found = items.map_or(value.noun().into(), |items| counted(items.len(), "value"));
            let error = span.error(format!("this gives {found}, not {}", counted(count, "value")));
            Err(error.help("give each a name, or `_`"))
        }
    }
}
