//! A case as it travels: with its input bytes, and with what only PyTorch could tell.

mod layers;
mod pieces;
mod prepared;
mod request;
mod role;
mod training;
mod twins;

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use twinsor_protocol::{Arg, Backward, DType, Input, Step, Tensor, Training};

pub use self::pieces::{Piece, Pieces};
pub(crate) use self::prepared::strided;
pub use self::role::Role;
pub use self::training::{TrainingPart, TrainingRun};
pub use self::twins::Twins;
use crate::aten::Schema;
use crate::case::{ALL_ITEMS, Case, CaseKind, CustomOp, Layout, operands};
use crate::element::Number;

/// A model's weights cross the pipe again up to this many bytes in all, and past that only small ones.
const WEIGHTS_BACK: usize = 1 << 30;
const SMALL_INPUT: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub inputs: Vec<Input>,
    pub steps: Vec<Step>,
    pub backward: Option<Backward>,
    /// What a runner must answer, in execution order.
    pub outputs: Vec<String>,
    /// The inputs that it may send back too, to show that it left them alone.
    pub unchanged: Vec<String>,
    pub custom: Vec<CustomOp>,
    pub kind: ProgramKind,
}

/// A [`CaseKind`] as it travels.
#[derive(Clone, Debug, Default)]
pub enum ProgramKind {
    #[default]
    Ops,
    Training(Training),
    Model {
        layers: Vec<String>,
        /// Known once the program is resolved, if the case asks for them.
        twins: Option<Twins>,
    },
    TorchScript,
}

/// What the oracle saw one step do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Traced {
    pub results: Vec<TracedResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mutates: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TracedResult {
    pub name: String,
    /// `None` for a dtype that the protocol lacks.
    pub dtype: Option<DType>,
    /// `None` for a result that PyTorch left undefined.
    pub shape: Option<Vec<usize>>,
    #[serde(default)]
    pub differentiable: bool,
}

impl Program {
    /// The case as it was typed, for the oracle to trace.
    pub fn unresolved(case: &Case) -> Self {
        let backward = (!case.grad.is_empty())
            .then(|| Backward { seeds: Default::default(), wrt: case.grad.clone() });
        let mut inputs = case.materialize();
        let kind = match &case.kind {
            CaseKind::Ops => ProgramKind::Ops,
            CaseKind::Training(train) => {
                // No input has this name, so none shares the numbers.
                let random = case.random(".batches");
                ProgramKind::Training(train.unroll(&case.inputs, &mut inputs, random))
            }
            CaseKind::Model { layers, .. } => {
                ProgramKind::Model { layers: layers.clone(), twins: None }
            }
            CaseKind::TorchScript => ProgramKind::TorchScript,
        };
        let (steps, custom) = (case.steps.clone(), case.custom.clone());
        Self { inputs, steps, backward, custom, kind, ..Self::default() }
    }

    /// Counts the items of returned lists, seeds the gradients and lists the outputs. A program
    /// that PyTorch rejects has an empty `trace`.
    pub fn resolve(mut self, case: &Case, trace: &[Traced]) -> Self {
        let results = trace.iter().flat_map(|step| &step.results);
        let prepared = self.inputs.iter().filter(|_| !case.prepare.is_empty());
        let made = results.map(|result| &result.name).chain(prepared.map(|input| &input.name));
        let made: Vec<_> = made.cloned().collect();
        let expand = |name: &String| match name.strip_suffix(ALL_ITEMS) {
            None => vec![name.clone()],
            Some(list) if trace.is_empty() && !case.steps.is_empty() => vec![format!("{list}.0")],
            Some(list) => items(list, &made),
        };
        spread(&mut self.steps, &expand);
        for (at, step) in self.steps.iter_mut().enumerate() {
            step.results = step.results.iter().flat_map(expand).collect();
            step.mutates = trace.get(at).map(|traced| traced.mutates.clone()).unwrap_or_default();
        }
        if let Some(run) = self.training_run() {
            self.outputs = run.outputs().iter().map(|output| output.label()).collect();
            return self;
        }
        self.list_outputs(case.outputs.iter().flat_map(expand), trace);
        if let CaseKind::Model { layers, alone } = &case.kind {
            let twins = (*alone && !trace.is_empty()).then(|| Twins::of(&self));
            self.kind = ProgramKind::Model { layers: layers.clone(), twins };
        } else if matches!(case.kind, CaseKind::Ops)
            && let twins @ Some(_) = Twins::for_halves(&self, case, trace)
        {
            self.kind = ProgramKind::Model { layers: Vec::new(), twins };
        }
        self.seed_gradients(case, trace);
        self
    }

    /// Without its backward pass.
    pub fn forward_only(mut self) -> Self {
        self.outputs.retain(|name| !Role::Gradient.is(name));
        self.inputs.retain(|input| !Role::Seed.is(&input.name));
        Self { backward: None, ..self }
    }

    /// Those of `listed` that PyTorch defines, the inputs that it writes to, and the gradients.
    fn list_outputs(&mut self, listed: impl Iterator<Item = String>, trace: &[Traced]) {
        let results = || trace.iter().flat_map(|step| &step.results);
        let is_defined =
            |name: &String| !results().any(|result| result.name == *name && result.shape.is_none());
        let mut outputs: indexmap::IndexSet<_> = listed.filter(is_defined).collect();
        outputs.extend(trace.iter().flat_map(|step| step.mutates.clone()));
        outputs.sort_by_key(|name| self.step_of(name));
        let wrt = self.backward.iter().flat_map(|backward| &backward.wrt);
        self.outputs = outputs.into_iter().chain(wrt.map(|name| Role::Gradient.of(name))).collect();

        let inputs = self.inputs.iter().filter(|input| !self.outputs.contains(&input.name));
        let bytes: usize = self.inputs.iter().map(|input| input.storage.len()).sum();
        let takes_all = self.layers().is_empty() || bytes <= WEIGHTS_BACK;
        let checked = inputs.filter(|input| takes_all || input.storage.len() <= SMALL_INPUT);
        self.unchanged = checked.map(|input| input.name.clone()).collect();
    }

    fn seed_gradients(&mut self, case: &Case, trace: &[Traced]) {
        let (Some(backward), Some(last)) = (&mut self.backward, trace.last()) else { return };
        for result in last.results.iter().filter(|result| result.differentiable) {
            let (Some(dtype), Some(shape)) = (result.dtype, &result.shape) else { continue };
            let input = seed(case, &Role::Seed.of(&result.name), dtype, shape);
            backward.seeds.insert(result.name.clone(), input.name.clone());
            self.inputs.push(input);
        }
    }

    /// The fields `extra` of a request to PyTorch, which computes a custom op by its reference.
    pub fn with_references(&self, mut extra: Value) -> Value {
        for op in &self.custom {
            extra["references"][&op.name] = op.for_oracle();
        }
        extra
    }

    /// The schema that `step` is bound to. A TorchScript call has none.
    pub fn schema(&self, step: &Step) -> Option<&'static Schema> {
        CustomOp::schema_of(&self.custom, step)
    }

    pub fn training_run(&self) -> Option<TrainingRun<'_>> {
        let ProgramKind::Training(training) = &self.kind else { return None };
        Some(TrainingRun { program: self, training })
    }

    /// The module path of each step, or none at all.
    pub fn layers(&self) -> &[String] {
        if let ProgramKind::Model { layers, .. } = &self.kind { layers } else { &[] }
    }

    pub fn twins(&self) -> Option<&Twins> {
        if let ProgramKind::Model { twins, .. } = &self.kind { twins.as_ref() } else { None }
    }

    pub fn drop_optional_twins(&mut self) {
        if self.twins().is_some_and(|twins| twins.are_optional) {
            self.kind = ProgramKind::Ops;
        }
    }

    /// Those of its inputs and results.
    pub fn dtypes(&self, trace: &[Traced]) -> BTreeSet<DType> {
        let results = trace.iter().flat_map(|step| &step.results).filter_map(|result| result.dtype);
        self.inputs.iter().map(|input| input.dtype).chain(results).collect()
    }

    /// The outputs, and after them those of the steps that are taken on their own.
    pub fn compared(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().chain(self.twins().into_iter().flat_map(|twins| &twins.outputs))
    }

    /// The last step that makes or changes the tensor `name`.
    pub fn step_of(&self, name: &str) -> Option<usize> {
        let name = Role::Alone.base(name).unwrap_or(name);
        self.steps
            .iter()
            .rposition(|step| step.results.iter().chain(&step.mutates).any(|made| made == name))
    }

    /// The ops that the output `name` depends on.
    pub fn ops_behind(&self, name: &str) -> Vec<&str> {
        // A write can reach any view, and a gradient passes through every step.
        let takes_all = Role::Gradient.is(name)
            || self.training_run().is_some()
            || self.steps.iter().any(|step| CustomOp::writes(&self.custom, step))
            || self.steps.iter().any(|step| !step.mutates.is_empty());
        let steps =
            if takes_all { self.steps.iter().rev().collect() } else { self.steps_behind(&[name]) };
        steps.into_iter().map(|step| step.op.as_str()).collect()
    }

    /// The steps whose results lead to `names`, from the last to the first.
    fn steps_behind(&self, names: &[impl AsRef<str>]) -> Vec<&Step> {
        let mut wanted: HashSet<_> = names.iter().map(AsRef::as_ref).collect();
        let twins = self.twins().into_iter().flat_map(|twins| &twins.steps);
        let mut steps = Vec::new();
        for step in self.steps.iter().chain(twins).rev() {
            if step.results.iter().any(|result| wanted.contains(result.as_str())) {
                wanted.extend(operands(step));
                steps.push(step);
            }
        }
        steps
    }

    /// The elements of the input `name`.
    pub fn input(&self, name: &str) -> Option<Tensor> {
        self.inputs.iter().find(|input| input.name == name).map(Input::contiguous)
    }
}

/// Those of `names` that are items of `list`.
fn items(list: &str, names: &[String]) -> Vec<String> {
    let is_item =
        |name: &&String| name.strip_prefix(list).is_some_and(|rest| rest.starts_with('.'));
    names.iter().filter(is_item).cloned().collect()
}

/// Replaces each tensor in a list of arguments by those that `expand` gives for its name.
fn spread(steps: &mut [Step], expand: &dyn Fn(&String) -> Vec<String>) {
    for arg in steps.iter_mut().flat_map(|step| step.args.values_mut()) {
        if let Arg::List(items) = arg {
            let spread = |item: &Arg| match item {
                Arg::Tensor(name) => expand(name).into_iter().map(Arg::Tensor).collect(),
                item => vec![item.clone()],
            };
            *items = items.iter().flat_map(spread).collect();
        }
    }
}

/// Unequal values of both signs, since equal ones hide a gradient that goes to the wrong place, and
/// none near zero, which would hide any.
fn seed(case: &Case, name: &str, dtype: DType, shape: &[usize]) -> Input {
    let (mut random, mut data) = (case.random(name), Vec::new());
    for _ in 0..shape.iter().product::<usize>() * dtype.size() / dtype.real().size() {
        Number::Float(random.sign() * (0.5 + 1.5 * random.unit())).encode(dtype.real(), &mut data);
    }
    Layout::Contiguous.place(name, shape, Tensor { dtype, shape: shape.to_vec(), data })
}
