//! Cases: from files to programs and input bytes.

mod batches;
mod csv;
mod file;
mod files;
mod fill;
mod id;
mod input;
mod layers;
mod layout;
mod matrix;
mod optimizer;
mod program;
mod random;
pub mod script;
mod select;
mod syntax;
mod train;

pub use fill::Fill;
pub use id::{escape, is_safe_name};
pub use input::InputSpec;
pub use layout::{LAYOUTS, Layout, poison};
pub use matrix::Sweeps;
pub use random::Random;
pub use select::{BENCHES, Folders, Selection, load, parse};
pub use train::Train;
use twinsor_protocol::{Input, Step};

use crate::tolerance::Overrides;

/// A name with this ending stands for all the items of a returned list, until the oracle has
/// counted them.
pub const ALL_ITEMS: &str = ".*";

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
    pub seed: u64,
    pub inputs: Vec<InputSpec>,
    pub steps: Vec<Step>,
    /// What is compared, besides the gradients and the inputs.
    pub outputs: Vec<String>,
    pub grad: Vec<String>,
    pub raises: bool,
    pub train: Option<Train>,
    /// The module path of each step, or none at all.
    pub layers: Vec<String>,
    /// Whether each step is also judged on the golden's inputs.
    pub alone: bool,
    pub tolerance: Overrides,
}

impl Case {
    /// The ops of the program, each once, in order.
    pub fn ops(&self) -> Vec<&str> {
        let ops: indexmap::IndexSet<_> = self.steps.iter().map(|step| step.op.as_str()).collect();
        ops.into_iter().collect()
    }

    /// What the results depend on. The inputs are described, since their bytes take long to make.
    pub fn content(&self) -> impl std::fmt::Debug {
        let Self { seed, inputs, steps, outputs, grad, raises, train, alone, .. } = self;
        (seed, inputs, steps, outputs, grad, raises, train, alone)
    }

    /// The numbers for the tensor `name` of this case.
    pub fn random(&self, name: &str) -> Random {
        Random::new(&self.id, self.seed, name)
    }

    pub fn materialize(&self) -> Vec<Input> {
        self.inputs.iter().map(|input| input.materialize(self.random(&input.name))).collect()
    }
}
