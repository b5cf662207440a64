//! A program as requests.

use twinsor_protocol::wire::{InputHeader, RequestHeader, StepHeader};
use twinsor_protocol::{Arg, Step};

use super::{Answer, Fault, Program, Tensors};
use crate::aten::Schema;

impl Program {
    /// The payload is the storage of each of `inputs`.
    pub fn header(&self, id: u64, kind: &str, case: &str) -> RequestHeader {
        let step = |step: &Step| StepHeader::new(step.clone(), defaults(step, self.schema(step)));
        RequestHeader {
            id,
            kind: kind.into(),
            case: case.into(),
            payload: self.inputs.iter().map(|input| input.storage.len() as u64).sum(),
            inputs: self.inputs.iter().map(InputHeader::from).collect(),
            steps: self.steps.iter().map(step).collect(),
            backward: self.backward.clone(),
            outputs: self.outputs.iter().chain(&self.unchanged).cloned().collect(),
            timing: None,
            training: self.training.clone(),
        }
    }

    /// The kind and the program of each request that a runner gets if it answers them all.
    pub fn requests(&self, golden: &Tensors) -> Result<Vec<(&'static str, Self)>, Fault> {
        let mut requests = Vec::new();
        match (self.course(), &self.alone) {
            (Some(course), _) => {
                course.ask(golden, |part| {
                    requests.push(("train", part.calling(self).into_owned()));
                    Ok(Answer::default())
                })?;
            }
            (_, Some(alone)) => requests.push(("ops", alone.join(self, golden)?)),
            _ => requests.push(("ops", self.clone())),
        }
        Ok(requests)
    }
}

/// The arguments that have their schema's default, or are null where it has none.
fn defaults(step: &Step, schema: Option<&Schema>) -> Vec<String> {
    let default = |key: &str| {
        let param = schema.and_then(|schema| schema.params.iter().find(|param| param.name == key));
        param.and_then(|param| param.default.as_ref()).unwrap_or(&Arg::None)
    };
    step.args.iter().filter(|(key, arg)| *arg == default(key)).map(|(key, _)| key.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::{self, Sweeps};
    use crate::doc::Diagnostics;

    #[test]
    fn an_argument_is_a_default_only_if_leaving_it_out_means_the_same() {
        for (call, expected) in [
            ("add(x, x)", "alpha"),
            ("add(x, x, alpha=1)", "alpha"),
            ("add(x, x, alpha=2)", ""),
            // On integers this one is invalid.
            ("add(x, x, alpha=1.0)", ""),
            ("sum(x, None, keepdim=True)", "dim dtype"),
            ("gelu(x, approximate='tanh')", ""),
            ("tril_indices(2, 2)", "device dtype layout offset pin_memory"),
            ("tril_indices(2, 2, dtype=None)", "device layout offset pin_memory"),
        ] {
            let mut errors = Diagnostics::default();
            let text = format!("run = \"y = {call}\"\ninputs.x.shape = [2]");
            let cases = case::parse("a.toml", text, &Sweeps::new(None, &mut errors), &mut errors);
            assert!(!errors.has_errors(), "{errors}");
            let header = Program::unresolved(&cases[0]).header(1, "ops", "");
            assert_eq!(header.steps[0].defaults.join(" "), expected, "{call}");
        }
    }
}
