//! The judge, for one call of a kernel.

use std::collections::BTreeSet;
use std::mem;

use pyo3::prelude::*;
use serde_json::json;
use twinsor_core::answer::{Answer, Tensors};
use twinsor_core::diagnostic::Diagnostics;
use twinsor_core::document::parse_toml;
use twinsor_core::golden;
use twinsor_core::outcome::Outcome;
use twinsor_core::program::Program;
use twinsor_core::tolerance::Overrides;
use twinsor_judge::{Reference, Trial, Witness};
use twinsor_protocol::{DType, Input, Step, Tensor, contiguous_strides};
use twinsor_report::TensorPreview;

use crate::golden::{Encoded, Golden, decoded, dtype};
use crate::invalid;

/// With the settings of one check.
#[pyclass(frozen)]
pub struct Judge {
    own: Overrides,
    none: Overrides,
}

#[pymethods]
impl Judge {
    /// `tolerance` is an inline table of TOML, whose settings were typed at `line` of `file`.
    #[new]
    fn new(tolerance: &str, file: &str, line: usize) -> PyResult<Self> {
        let parse = |name: &str, line: usize| {
            let text = format!("{}tolerance = {tolerance}", "\n".repeat(line.saturating_sub(1)));
            let mut errors = Diagnostics::default();
            let root = parse_toml(name, text, &mut errors);
            let node = root.as_ref().and_then(|root| root.table().ok()?.get("tolerance"));
            let own = node.map(|node| Overrides::parse(node, &[], &mut errors));
            own.filter(|_| !errors.has_errors()).ok_or_else(|| invalid(errors))
        };
        // A mistake is shown in this text, which is not what that file has.
        let own = parse(file, line).or_else(|_| parse("the settings", 1))?;
        Ok(Self { own, none: Overrides::default() })
    }

    /// Those that the golden needs budgets for, if its outputs have `dtypes`.
    fn arithmetics(&self, dtypes: Vec<String>) -> PyResult<BTreeSet<String>> {
        let dtypes = dtypes.iter().map(|name| dtype(name)).collect::<PyResult<Vec<_>>>()?;
        Ok(arithmetics(&self.inner(), dtypes))
    }

    /// The outcome and the preview of its first wrong tensor, as JSON. It compares those outputs of
    /// the golden that are in `current`, and the `inputs` that are there too must be unchanged.
    /// `more` makes the golden for other arithmetics, to find one that explains a failure.
    fn judge(
        &self,
        golden: &mut Golden,
        current: Vec<Encoded>,
        inputs: Vec<Encoded>,
        more: Option<Bound<'_, PyAny>>,
    ) -> PyResult<String> {
        let (judge, golden, outputs) = (self.inner(), &mut golden.0, decoded(current)?);
        let inputs = decoded(inputs)?;
        let given = golden.record.outputs.iter().filter(|name| outputs.contains_key(*name));
        let program = program(given.cloned().collect(), inputs);
        let all = mem::replace(&mut golden.record.outputs, program.outputs.clone());
        let reply = Ok(Answer { outputs, ..Answer::default() });
        let mut outcome = judge.judge(&program, golden, &reply);
        let advised = more.map(|more| {
            let mut witness = MoreBudgets { more, golden, failure: Ok(()) };
            Trial::new(judge, (&program, golden, &reply), &mut witness).explain(&mut outcome);
            witness.failure
        });
        golden.record.outputs = all;
        advised.transpose()?;
        // Those are lines of twinsor.toml, which a check does not read.
        outcome.declarations.clear();
        // A check has one step, which needs no name.
        outcome.differences.iter_mut().for_each(|difference| difference.step = None);
        let preview = reply.ok().and_then(|own| preview(&judge, &program, golden, &own, &outcome));
        Ok(json!({ "outcome": outcome, "preview": preview }).to_string())
    }
}

impl Judge {
    fn inner(&self) -> twinsor_judge::Judge<'_> {
        twinsor_judge::Judge { overrides: [&self.none, &self.own, &self.none], runner: "" }
    }
}

/// Makes `golden` anew for other arithmetics.
struct MoreBudgets<'a, 'py> {
    more: Bound<'py, PyAny>,
    golden: &'a golden::Golden,
    failure: PyResult<()>,
}

impl Witness for MoreBudgets<'_, '_> {
    fn golden(&mut self, judge: &twinsor_judge::Judge) -> Option<golden::Golden> {
        let golden::Golden { record, tensors } = self.golden;
        let dtypes = record.outputs.iter().map(|name| tensors[name].dtype);
        self.failure.as_ref().ok()?;
        let made = self.more.call1((arithmetics(judge, dtypes),)).and_then(|made| {
            Ok(made.extract::<Option<PyRef<Golden>>>()?.map(|made| made.0.clone()))
        });
        let mut made = made.map_err(|error| self.failure = Err(error)).ok()??;
        made.record.outputs = record.outputs.clone();
        Some(made)
    }
}

fn arithmetics(
    judge: &twinsor_judge::Judge,
    dtypes: impl IntoIterator<Item = DType>,
) -> BTreeSet<String> {
    let wanted = dtypes.into_iter().flat_map(|dtype| judge.arithmetics(dtype, &[]));
    wanted.chain([String::new()]).collect()
}

/// One step that makes `outputs`. Those of them that are among the `inputs`, it writes to.
fn program(outputs: Vec<String>, inputs: Tensors) -> Program {
    let (mutates, results) = outputs.iter().cloned().partition(|name| inputs.contains_key(name));
    let unchanged = inputs.keys().filter(|name| !outputs.contains(name)).cloned().collect();
    let input = |(name, Tensor { dtype, shape, data })| {
        let strides = contiguous_strides(&shape);
        Input { name, dtype, shape, strides, offset: 0, storage: data }
    };
    let (op, overload, args) = Default::default();
    Program {
        inputs: inputs.into_iter().map(input).collect(),
        steps: vec![Step { op, overload, results, args, mutates }],
        outputs,
        unchanged,
        ..Program::default()
    }
}

fn preview(
    judge: &twinsor_judge::Judge,
    program: &Program,
    golden: &golden::Golden,
    answer: &Answer,
    outcome: &Outcome,
) -> Option<TensorPreview> {
    let difference = outcome.differences.iter().find(|one| one.elements.is_some())?;
    let current = answer.outputs.get(&difference.output)?;
    let tolerance = judge.tolerance(program, &difference.output, current);
    let (reference, aligned) = Reference::of(golden, &difference.output, current, &tolerance)?;
    let current = aligned.as_ref().unwrap_or(current);
    TensorPreview::new(difference, reference.golden, current, reference.errors(current, &tolerance))
}
