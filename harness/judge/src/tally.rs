//! From the comparisons of a program's outputs, which a large model's come in pieces, to one outcome.

use twinsor_core::answer::{Answer, Cause, Fault};
use twinsor_core::golden::{Golden, GoldenRecord};
use twinsor_core::outcome::{NAMED, Outcome, Verdict};
use twinsor_core::program::Program;

use crate::{Judge, model};

#[derive(Default)]
pub struct Tally {
    pub(crate) outcome: Outcome,
    pub(crate) omitted: Vec<String>,
    /// An answer with no element in it is no answer.
    pub(crate) has_elements: bool,
    pub(crate) lacks_twins: bool,
}

impl Tally {
    /// Takes in a piece of the model `program`: what was sent, its golden, and the answer.
    pub fn add(
        &mut self,
        judge: &Judge,
        program: &Program,
        piece: (&Program, &Golden, &Answer),
    ) -> Result<(), Fault> {
        judge.compare(self, program, piece).map_err(|message| Fault::new(Cause::Error, message))
    }

    /// After the last piece. Of `answer`, only the names of the outputs count.
    pub fn of_model(self, program: &Program, record: &GoldenRecord, answer: &Answer) -> Outcome {
        model::locate(program, answer, self.finish(program, record))
    }

    pub(crate) fn finish(self, program: &Program, record: &GoldenRecord) -> Outcome {
        let Self { mut outcome, mut omitted, has_elements, lacks_twins } = self;
        if !outcome.failed && !omitted.is_empty() {
            outcome.verdict = if has_elements { Verdict::Partial } else { Verdict::Unsupported };
        }
        if omitted.is_empty() && !lacks_twins {
            model::rely_on_twins(program, &mut outcome);
        }
        if omitted.len() > NAMED {
            let rest = format!("and {} more", omitted.len() - NAMED);
            omitted.splice(NAMED.., [rest]);
        }
        // As the message, they would read as the cause of the differences.
        match outcome.failed {
            true => outcome.omitted = omitted,
            false => outcome.message = omitted.join("; "),
        }
        outcome.conclude(record.inconclusive.as_deref());
        outcome.used = outcome.used.filter(|_| outcome.verdict == Verdict::Close);
        outcome
    }
}
