//! Finds the setting that explains a failure, by judging the same answer again under each.

use twinsor_core::answer::Reply;
use twinsor_core::golden::Golden;
use twinsor_core::outcome::Outcome;
use twinsor_core::program::Program;
use twinsor_core::tolerance::Overrides;

use crate::Judge;
use crate::suspect::Suspect;

/// Each setting costs a golden, which for more bytes than these would hold up the run.
const MAX_BYTES: usize = 1 << 26;

impl Judge<'_> {
    /// Adds a hint with the sharpest setting under which the answer passes and has the errors that
    /// this arithmetic makes. `more` gives a golden with the budgets that a judge needs, if it can.
    pub fn advise<E>(
        &self,
        (program, golden, reply): (&Program, &Golden, &Reply),
        outcome: &mut Outcome,
        mut more: impl FnMut(&Judge) -> Result<Option<Golden>, E>,
    ) -> Result<(), E> {
        let Ok(answer) = reply else { return Ok(()) };
        let inputs = program.inputs.iter().map(|input| input.storage.len());
        let bytes: usize = inputs.chain(golden.tensors.values().map(|one| one.data.len())).sum();
        for suspect in Suspect::all(self, program, golden, answer, outcome) {
            let [project, own, strongest] = self.overrides;
            let mut strongest = strongest.clone();
            strongest.extend(Overrides::command_line(suspect.settings()));
            let judge = Judge { overrides: [project, own, &strongest], ..*self };
            let needed = judge.tolerance(program, suspect.output, suspect.current).arithmetic;
            let made = match golden.record.arithmetics.contains(&needed) {
                true => None,
                false if bytes > MAX_BYTES => continue,
                false => match more(&judge)? {
                    None => continue,
                    made => made,
                },
            };
            let golden = made.as_ref().unwrap_or(golden);
            let again = judge.judge(program, golden, reply);
            if !again.failed && suspect.explains(&judge, program, golden) {
                let hints = &mut outcome.differences[0].hints;
                hints.retain(|hint| !Suspect::is_vaguer(hint));
                hints.insert(0, suspect.hint());
                break;
            }
        }
        Ok(())
    }
}
