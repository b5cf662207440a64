//! A program as requests.

use twinsor_protocol::wire::{InputHeader, RequestHeader, StepHeader};
use twinsor_protocol::{Arg, Input, Step};

use super::{Program, ProgramKind, TrainingRun};
use crate::answer::{Answer, Cause, Fault, Reply, Tensors};
use crate::aten::Schema;

impl Program {
    /// The payload is the storage of each of `inputs`.
    pub fn header(&self, id: u64, kind: &str, case: &str) -> RequestHeader {
        let step = |step: &Step| {
            let schema = self.schema(step);
            let mut header = StepHeader::new(step.clone(), defaults(step, schema));
            let outs =
                schema.filter(|_| !step.op.contains("::")).into_iter().flat_map(Schema::outs);
            header.outs = outs.map(|param| param.name.into()).collect();
            header
        };
        let storages = self.written_with_gaps().filter(|_| kind == "ops");
        RequestHeader {
            id,
            kind: kind.into(),
            case: case.into(),
            payload: self.inputs.iter().map(|input| input.storage.len() as u64).sum(),
            inputs: self.inputs.iter().map(InputHeader::from).collect(),
            steps: self.steps.iter().map(step).collect(),
            backward: self.backward.clone(),
            outputs: self.outputs.iter().chain(&self.unchanged).cloned().collect(),
            storages: storages.map(|input| input.name.clone()).collect(),
            timing: None,
            training: self.training_run().map(|run| run.training.clone()),
        }
    }

    /// The inputs that a step writes to, and whose storage has elements outside their view.
    pub fn written_with_gaps(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| {
            input.storage.len() / input.dtype.size() > input.shape.iter().product()
                && self.steps.iter().any(|step| step.mutates.contains(&input.name))
        })
    }

    /// Has `send` make each request, given its kind, and joins the replies. `golden` has what the
    /// steps that are taken on their own start from.
    pub fn ask(
        &self,
        golden: &Tensors,
        mut send: impl FnMut(&'static str, &Self) -> Reply,
    ) -> Reply {
        match &self.kind {
            ProgramKind::Training(training) => {
                TrainingRun { program: self, training }.ask(golden, |part| send("train", part))
            }
            ProgramKind::Model { twins: Some(twins), .. } => {
                match send("ops", &twins.join(self, golden)?) {
                    // A runner may know this very program, as one fused kernel.
                    Err(fault) if twins.are_optional && fault.cause == Cause::Unsupported => {
                        send("ops", self).map(|answer| Answer { lacks_twins: true, ..answer })
                    }
                    reply => reply,
                }
            }
            ProgramKind::Ops | ProgramKind::Model { .. } | ProgramKind::TorchScript => {
                send("ops", self)
            }
        }
    }

    /// The kind and the program of each request that a runner gets if it answers them all.
    pub fn requests(&self, golden: &Tensors) -> Result<Vec<(&'static str, Self)>, Fault> {
        let mut requests = Vec::new();
        self.ask(golden, |kind, part| {
            requests.push((kind, part.clone()));
            Ok(Answer::default())
        })?;
        Ok(requests)
    }

    /// What the oracle runs to make the golden. It takes the steps of a training run apart itself.
    pub fn for_oracle(&self) -> Self {
        match self.training_run() {
            Some(run) => run.free_run(),
            None => Self { unchanged: Vec::new(), ..self.clone() },
        }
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
