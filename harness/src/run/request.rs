//! A program as the first line of a request.

use twinsor_protocol::wire::{InputHeader, RequestHeader};

use super::Program;

impl Program {
    /// The payload is the storage of each of `inputs`.
    pub fn header(&self, id: u64, kind: &str, case: &str) -> RequestHeader {
        RequestHeader {
            id,
            kind: kind.into(),
            case: case.into(),
            payload: self.inputs.iter().map(|input| input.storage.len() as u64).sum(),
            inputs: self.inputs.iter().map(InputHeader::from).collect(),
            steps: self.steps.clone(),
            backward: self.backward.clone(),
            outputs: self.outputs.iter().chain(&self.unchanged).cloned().collect(),
            timing: None,
            training: self.training.clone(),
        }
    }
}
