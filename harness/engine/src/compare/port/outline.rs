//! What is known of a model before it runs: its layers, and the names of their results.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::suggest;
use twinsor_core::element::describe;
use twinsor_core::golden::Golden;
use twinsor_core::program::{Program, Role};
use twinsor_core::text::counted;

pub struct Outline {
    /// The results that each module hands on. Modules are in the order in which they finish.
    pub layers: IndexMap<String, Vec<String>>,
    /// Every result in execution order. A golden alone does not have the op and layer of each.
    results: IndexMap<String, Option<(String, String)>>,
    /// Dtypes and shapes, which only a golden has.
    forms: HashMap<String, String>,
}

pub fn title(layer: &str) -> String {
    match layer {
        "" => "the model itself".into(),
        layer => format!("layer `{layer}`"),
    }
}

fn is_inside(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'))
}

impl Outline {
    pub fn of_case(case: &Case) -> Self {
        let mut program = Program::unresolved(&Case { inputs: Vec::new(), ..case.clone() });
        program.outputs = case.outputs.clone();
        let mut results = IndexMap::new();
        for (step, layer) in program.steps.iter().zip(program.layers()) {
            let made = |name: &String| (name.clone(), Some((step.op.clone(), layer.clone())));
            results.extend(step.results.iter().map(made));
        }
        Self { layers: program.layer_outputs(), results, forms: HashMap::new() }
    }

    pub fn of_golden(golden: &Golden, case: Option<&Case>) -> Self {
        let known = case.map(Self::of_case).map(|own| own.results).unwrap_or_default();
        let names = || golden.record.outputs.iter().filter(|name| !Role::Alone.is(name));
        let form = |name: &String| Some((name.clone(), describe(golden.tensors.get(name)?)));
        Self {
            layers: golden.record.layers.clone(),
            results: names().map(|own| (own.clone(), known.get(own).cloned().flatten())).collect(),
            forms: names().filter_map(form).collect(),
        }
    }

    pub fn position(&self, result: &str) -> usize {
        self.results.get_index_of(result).unwrap_or(0)
    }

    pub fn describe(&self, result: &str) -> String {
        self.forms.get(result).cloned().unwrap_or_else(|| format!("`{result}`"))
    }

    /// The results of the steps of `layer` that call the op `name`; or else the one of that name.
    /// The error is advice.
    pub fn steps_named(&self, layer: &str, name: &str) -> Result<Vec<&str>, String> {
        let steps = self.results.iter().filter_map(|(result, made)| Some((result, made.as_ref()?)));
        let own = || steps.clone().filter(|(_, (_, at))| at == layer);
        let calls = own().filter(|(_, (op, _))| op == name);
        let calls: Vec<_> = calls.map(|(result, _)| result.as_str()).collect();
        let is_within =
            |(_, at): &(String, String)| layer.is_empty() || at == layer || is_inside(at, layer);
        match self.results.get_key_value(name) {
            _ if !calls.is_empty() => Ok(calls),
            Some((result, made)) if made.as_ref().is_none_or(is_within) => Ok(vec![result]),
            _ if steps.clone().next().is_none() => {
                Err("a golden knows a step only by the name of its result, as in `add_5`".into())
            }
            _ => Err(suggest(name, own().map(|(_, (op, _))| op.as_str()).collect::<IndexSet<_>>())),
        }
    }

    /// The op that makes `result`, and which call of that it is, if it is one of `layer`'s own.
    pub fn call_number(&self, layer: &str, result: &str) -> Option<(&str, usize)> {
        let (op, _) = self.results.get(result)?.as_ref().filter(|(_, at)| at == layer)?;
        let calls = self.steps_named(layer, op).ok()?;
        Some((op, calls.iter().position(|own| *own == result)?))
    }

    /// The layers with a result that is none of `covered`, for a warning.
    pub fn uncovered(&self, covered: &[&str]) -> Option<String> {
        let layers = &self.layers;
        let is_covered = |name: &String| covered.contains(&name.as_str());
        let lacking: Vec<_> =
            layers.keys().filter(|at| !layers[*at].iter().all(is_covered)).collect();
        let is_dark = |outer: &str| {
            lacking.iter().any(|own| *own == outer)
                && layers.keys().all(|at| !is_inside(at, outer) || lacking.contains(&at))
        };
        let dark: Vec<_> = lacking.iter().filter(|layer| is_dark(layer)).collect();
        let named = lacking.iter().filter(|at| !dark.iter().any(|outer| is_inside(at, outer)));
        let named = named.map(|layer| match layer.as_str() {
            "" => "the model's own output".into(),
            _ if is_dark(layer) && lacking.iter().any(|inner| is_inside(inner, layer)) => {
                format!("all of {layer}")
            }
            _ => layer.to_string(),
        });
        let (names, all) = (named.collect::<Vec<_>>().join(", "), counted(layers.len(), "layer"));
        (!lacking.is_empty()).then(|| format!("{} of {all} not covered: {names}", lacking.len()))
    }
}
