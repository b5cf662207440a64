//! A custom op: a schema, and a reference that says what it computes.

use std::path::PathBuf;

use serde_json::Value;
use twinsor_protocol::Step;

use crate::aten::{self, Schema};

/// The op of a reference's step that works out a size or a number. Its overload is a Python function.
pub const PYTHON_STEP: &str = "python";

/// A custom op that a case calls.
#[derive(Clone, Debug)]
pub struct CustomOp {
    /// Such as `my::attn`.
    pub name: String,
    /// As typed.
    pub schema: String,
    /// As typed, but with the matrix's values in place of `$key`: lines, or `file.py:function`.
    /// For a shipped op, what it computes, in words.
    pub reference: String,
    /// The case file's, where the path of a Python file starts.
    pub folder: PathBuf,
    pub signature: &'static Schema,
    /// All that the oracle needs to run it, but for where a Python file lies.
    pub definition: Value,
}

impl CustomOp {
    /// The schema that `step` is bound to, among `ops` or ATen's. A TorchScript call has none.
    pub fn schema_of(ops: &[Self], step: &Step) -> Option<&'static Schema> {
        match ops.iter().find(|op| op.name == step.op) {
            Some(op) => Some(op.signature),
            None => aten::overloads(&step.op)?.iter().find(|own| own.overload == step.overload),
        }
    }

    /// Whether `step`, of one of `ops` or of ATen's, is an in-place one or has an `out`.
    pub fn writes(ops: &[Self], step @ Step { op, .. }: &Step) -> bool {
        match ops.iter().find(|own| own.name == *op) {
            Some(own) => own.signature.params.iter().any(|param| param.is_written),
            None if Self::schema_of(ops, step).is_some_and(Schema::has_out_argument) => true,
            None => op.ends_with('_') && (!op.ends_with("__") || op.starts_with("__i")),
        }
    }

    /// The file and the function, if the reference is in Python.
    pub fn python(&self) -> Option<(PathBuf, &str)> {
        let (file, function) = python_reference(&self.reference)?;
        let path = self.folder.join(file);
        Some((path.canonicalize().unwrap_or(path), function))
    }

    /// The function in the oracle's `llm.py`, if Twinsor ships this op.
    pub fn shipped(&self) -> Option<&str> {
        self.definition["shipped"].as_str()
    }

    /// What its results depend on. It is the same on every machine.
    pub fn content(&self) -> (&str, &Value) {
        (&self.name, &self.definition)
    }

    /// As PyTorch gets it.
    pub fn for_oracle(&self) -> Value {
        let mut definition = self.definition.clone();
        if let Some((path, _)) = self.python() {
            definition["path"] = path.to_string_lossy().into();
        }
        definition
    }
}

/// The file and the function that `text` names, if it is meant to name a Python file.
pub fn python_reference(text: &str) -> Option<(&str, &str)> {
    let text = text.trim();
    let end = text.rfind(".py")? + ".py".len();
    let (file, rest) = text.split_at(end);
    let is_named = rest.is_empty() || rest.trim_start().starts_with(':');
    (is_named && !text.contains(['\n', '=', '#']))
        .then(|| (file, rest.trim_start_matches([':', ' '])))
}
