//! A case: a program, and the inputs that it runs on.

mod custom;
mod fill;
mod id;
mod input;
mod layout;
mod random;
mod train;

pub use custom::{CustomOp, PYTHON_STEP, python_reference};
pub use fill::Fill;
pub use id::{escape, is_safe_name};
pub use input::{Bytes, Data, InputSpec, Unread};
pub(crate) use layout::scatter;
pub use layout::{LAYOUTS, Layout, poison};
pub use random::Random;
pub use train::{Batches, Train};
use twinsor_protocol::{Arg, Input, Step};

pub use crate::aten::ALL_ITEMS;
use crate::tolerance::Overrides;

/// The most that the tensors of one request or reply may hold together: 8 GiB.
pub const MAX_PAYLOAD_BYTES: u64 = 1 << 33;

/// One point of one case of one file.
#[derive(Clone, Debug)]
pub struct Case {
    pub id: String,
    /// The file as messages name it, and the line where the case starts.
    pub file: String,
    pub line: usize,
    /// The argument of `twinsor verify` that selects this case alone.
    pub selector: String,
    pub tags: Vec<String>,
    /// Whether it runs only when asked for by tag or name, and has not been.
    pub is_dormant: bool,
    pub seed: u64,
    pub inputs: Vec<InputSpec>,
    /// What only the oracle runs, before `steps`. To those, its results are inputs.
    pub prepare: Vec<Step>,
    pub steps: Vec<Step>,
    /// What the oracle runs in place of `steps`, if that would take it too much memory.
    pub shortcut: Vec<Step>,
    /// The custom ops that any of them calls, and those that their references call.
    pub custom: Vec<CustomOp>,
    /// What is compared, besides the gradients and the inputs.
    pub outputs: Vec<String>,
    pub grad: Vec<String>,
    pub raises: bool,
    pub kind: CaseKind,
    pub tolerance: Overrides,
    /// Why most of some output cannot be checked, if the case expects that.
    pub inconclusive: Option<String>,
}

#[derive(Clone, Debug)]
pub enum CaseKind {
    /// The steps run once. In half precision, each is judged on the golden's inputs too.
    Ops,
    /// The steps are the forward pass of a training loop.
    Training(Train),
    /// The steps run once, and a failure is traced to one of them.
    Model {
        /// The module path of each step, or none at all.
        layers: Vec<String>,
        /// Whether each step is also judged on the golden's inputs.
        alone: bool,
    },
    /// The one step calls a method of a TorchScript module.
    TorchScript,
}

impl Case {
    pub fn train(&self) -> Option<&Train> {
        if let CaseKind::Training(train) = &self.kind { Some(train) } else { None }
    }

    pub fn is_never_alone(&self) -> bool {
        matches!(self.kind, CaseKind::Model { alone: false, .. })
    }

    /// The ops of the program, each once, in order.
    pub fn ops(&self) -> Vec<&str> {
        let ops: indexmap::IndexSet<_> = self.steps.iter().map(|step| step.op.as_str()).collect();
        ops.into_iter().collect()
    }

    /// What the results depend on. The inputs are described, since their bytes take long to make.
    pub fn content(&self) -> impl std::fmt::Debug {
        let Self { seed, inputs, steps, outputs, grad, raises, kind, .. } = self;
        let custom: Vec<_> = self.custom.iter().map(CustomOp::content).collect();
        (seed, inputs, &self.prepare, steps, &self.shortcut, custom, outputs, grad, raises, kind)
    }

    /// Whether `step` is an in-place one.
    pub fn writes(&self, step: &Step) -> bool {
        CustomOp::writes(&self.custom, step)
    }

    /// The results of `prepare` that runners get.
    pub fn prepared(&self) -> Vec<String> {
        let results = self.prepare.iter().flat_map(|step| &step.results);
        results.filter(|name| self.sends(name)).cloned().collect()
    }

    /// The step of `prepare` that makes the tensor `name`.
    pub fn preparer(&self, name: &str) -> Option<&Step> {
        self.prepare.iter().find(|step| step.results.iter().any(|own| overlaps(own, name)))
    }

    /// Whether runners get this input or result of `prepare`: not if only `prepare` has use for it.
    pub fn sends(&self, name: &str) -> bool {
        reads(&self.steps, name)
            || self.outputs.iter().chain(&self.grad).any(|own| overlaps(own, name))
            || !(reads(&self.prepare, name) || self.preparer(name).is_some())
    }

    /// The numbers for the tensor `name` of this case.
    pub fn random(&self, name: &str) -> Random {
        Random::new(&self.id, self.seed, name)
    }

    pub fn materialize(&self) -> Vec<Input> {
        self.inputs.iter().map(|input| input.materialize(self.random(&input.name))).collect()
    }
}

/// The tensors that `step` reads.
pub fn operands(step: &Step) -> Vec<&str> {
    fn within(arg: &Arg) -> Vec<&str> {
        match arg {
            Arg::Tensor(name) => vec![name],
            Arg::List(items) => items.iter().flat_map(within).collect(),
            _ => Vec::new(),
        }
    }
    step.args.values().flat_map(within).collect()
}

pub fn reads(steps: &[Step], name: &str) -> bool {
    steps.iter().flat_map(operands).any(|own| overlaps(own, name))
}

/// Whether two names are the same, or are those of a list and of one of its items.
fn overlaps(a: &str, b: &str) -> bool {
    let holds = |list: &str, item: &str| {
        list.ends_with(ALL_ITEMS) && item.starts_with(list.trim_end_matches('*'))
    };
    a == b || holds(a, b) || holds(b, a)
}
