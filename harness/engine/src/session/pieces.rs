//! A large model on a runner, a piece at a time. Each piece goes on from the runner's own results.

use twinsor_core::answer::{Answer, Fault, Reply};
use twinsor_core::arrays::TensorFile;
use twinsor_core::outcome::Outcome;
use twinsor_core::program::{Pieces, Role};
use twinsor_judge::{Judge, Tally};
use twinsor_protocol::{DType, Tensor};

use super::attempt::JudgedReply;
use crate::oracle::{LargeModel, on_disk};
use crate::run::Runner;

impl LargeModel {
    /// The reply has a digest for each tensor, which is enough to tell two runs apart.
    pub(super) fn run(&self, runner: &mut Runner, judge: &Judge) -> JudgedReply {
        let mut tally = Tally::default();
        let (outcome, reply, tensors) = match self.ask(runner, judge, &mut tally) {
            Ok((digests, tensors)) => {
                let outcome = tally.of_model(&self.program, &self.golden.record, &digests);
                (outcome, Ok(digests), Some(tensors))
            }
            Err(fault) => (Outcome::of_fault(&fault), Reply::Err(fault), None),
        };
        JudgedReply { outcome, reply, tensors, needs_earlier: false }
    }

    fn ask(
        &self,
        runner: &mut Runner,
        judge: &Judge,
        tally: &mut Tally,
    ) -> Result<(Answer, TensorFile), Fault> {
        let Self { case, program, golden, folder } = self;
        let pieces = Pieces::of(program, case, &golden.record.trace);
        let (mut digests, mut own) =
            (Answer::default(), TensorFile::temporary(folder).map_err(on_disk)?);
        for piece in pieces.ranges.iter().map(|range| pieces.with_twins(range)) {
            if piece.outputs.is_empty() {
                continue;
            }
            let earlier = |name: &str| {
                let (base, form) =
                    (Role::Golden.base(name).unwrap_or(name), |file: &TensorFile| {
                        file.tensors.get(name).map(|one| (one.dtype, one.shape.clone()))
                    });
                // A result that is omitted or misshapen is reported, and the rest is still judged.
                let is_usable = base == name && form(&own) == form(&golden.file);
                if is_usable { &own } else { &golden.file }.get(base)
            };
            let mut sent = piece.program(case, earlier).map_err(on_disk)?;
            let is_checked =
                |name: &&String| !Role::Golden.is(name) && !piece.outputs.contains(name);
            sent.unchanged = piece.reads.iter().filter(is_checked).cloned().collect();
            let expected = golden.only(&piece.outputs).map_err(on_disk)?;
            let answer = runner.run(&case.id, &sent, &expected.tensors)?;
            tally.add(judge, program, (&sent, &expected, &answer))?;
            for (name, tensor) in
                piece.outputs.iter().filter_map(|name| answer.outputs.get_key_value(name))
            {
                own.push(name, tensor).map_err(on_disk)?;
                digests.outputs.insert(name.clone(), digest(tensor));
            }
        }
        Ok((digests, own))
    }
}

fn digest(tensor: &Tensor) -> Tensor {
    let data = blake3::hash(&tensor.data).as_bytes().to_vec();
    Tensor { dtype: DType::U8, shape: vec![data.len()], data }
}
