//! What comes of one request to a runner.

use indexmap::IndexMap;
use serde_json::{Map, Value};
use twinsor_protocol::Tensor;
use twinsor_protocol::wire::Omitted;

pub type Tensors = IndexMap<String, Tensor>;

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub outputs: Tensors,
    pub omitted: Vec<Omitted>,
    /// Whether the steps were not taken alone, as when they are timed.
    pub lacks_twins: bool,
    /// The outputs that a trial has shown to depend on the storage outside an input's view.
    pub poisoned: Vec<String>,
    /// The time of each run, if it was timed.
    pub seconds: Vec<f64>,
    /// The header's fields beyond the protocol's, which the oracle uses.
    pub extra: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Unsupported,
    Rejected,
    Error,
    Crash,
    Timeout,
}

/// Why there is no answer.
#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub message: String,
    /// The end of the runner's stderr.
    pub log: String,
}

impl Fault {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), log: String::new() }
    }
}

pub type Reply = Result<Answer, Fault>;
