//! What is known of a result without a run, so that a line can ask for `x.shape[0]` or `x.dtype`.
//! Whatever no rule covers stays unknown, and asking for that is an error.

use twinsor_core::aten::{Kind, Schema};
use twinsor_core::case::ALL_ITEMS;
use twinsor_core::diagnostic::{Result, Span};
use twinsor_protocol::{Arg, DType, Step};

use super::StepBuilder;
use super::shapes::{Rules, Shape};
use super::value::Value;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub shape: Option<Shape>,
    pub dtype: Option<DType>,
    /// Whether Python has a view here, and the step makes a copy.
    pub stands_for_view: bool,
    /// Whether Python has a number here, and the step makes a tensor.
    pub stands_for_number: bool,
}

impl StepBuilder<'_> {
    pub(super) fn facts_of(&self, value: &Value) -> Facts {
        value.as_tensor().and_then(|name| self.known(name)).cloned().unwrap_or_default()
    }

    pub(super) fn known(&self, name: &str) -> Option<&Facts> {
        let of_list = || self.facts.get(&format!("{}{ALL_ITEMS}", name.rsplit_once('.')?.0));
        self.facts.get(name).or_else(of_list)
    }

    /// Notes what follows from `step`.
    pub(super) fn learn(&mut self, step: &Step, schema: &Schema, span: &Span) -> Result<()> {
        let of = |key: &str| self.known(step.tensor(key).ok()?);
        let written = schema.params.iter().filter(|param| param.is_written);
        let written: Vec<_> =
            written.map(|param| of(param.name).cloned().unwrap_or_default()).collect();
        if written.iter().any(|facts| facts.stands_for_view) {
            let error = span.error("this writes through an index that is a tensor with no axes");
            return Err(error.help("write an integer for it, or assign to the index: `x[i] = ...`"));
        }
        let is_custom = step.op.contains("::");
        let mut found = Vec::new();
        if schema.has_tag("inplace_view") || step.op.starts_with("resize") || step.op == "set_data"
        {
            // Any name may stand for the tensor that has changed.
            self.facts.values_mut().for_each(|facts| facts.shape = None);
        } else if !written.is_empty() && !is_custom {
            if schema.results.iter().all(|result| result.alias.is_some()) {
                found = written;
            }
        } else if !is_custom && schema.results.iter().all(|result| result.ty.kind == Kind::Tensor) {
            let tensors = schema.params.iter().filter(|param| param.ty.kind == Kind::Tensor);
            let first =
                tensors.filter_map(|param| step.args.get(param.name)).find_map(first_tensor);
            let first = first.and_then(|name| self.known(name)).cloned().unwrap_or_default();
            let rules = Rules { builder: self, step, schema, first: &first };
            let shape = rules.shape();
            let dtype = rules.dtype(shape.is_some());
            let stands_for_view = first.stands_for_view && schema.returns_view();
            found.push(Facts {
                shape: shape.clone(),
                dtype,
                stands_for_view,
                stands_for_number: false,
            });
            if schema.results.get(1).is_some_and(|second| second.name == Some("indices")) {
                found.push(Facts { shape, dtype: Some(DType::I64), ..Facts::default() });
            }
        }
        // The name of a temporary may have been in use before.
        found.resize(step.results.len(), Facts::default());
        self.facts.extend(step.results.iter().cloned().zip(found));
        Ok(())
    }
}

fn first_tensor(arg: &Arg) -> Option<&str> {
    match arg {
        Arg::Tensor(name) => Some(name),
        Arg::List(items) => items.iter().find_map(first_tensor),
        _ => None,
    }
}
