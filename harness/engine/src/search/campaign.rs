//! Runs one random program after another, and counts what comes of them.

use std::collections::BTreeSet;

use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_report::notation::CASE_FILE;

use super::generate::{Generated, Generator};
use super::text::lines;
use super::{EditableCase, ScratchSession, Trial};

/// What one runner made of the programs.
#[derive(Clone, Default)]
pub struct ProgramCounts {
    pub compared: usize,
    /// Of those compared.
    pub failed: usize,
    pub declined: usize,
    /// Those whose results are not PyTorch's own, and cannot be checked either.
    pub inconclusive: usize,
    /// PyTorch refused every attempt at a program, or has no budget for it.
    pub invalid: usize,
    /// Those of the programs that were compared.
    pub ops: BTreeSet<String>,
}

impl ProgramCounts {
    /// A program that had failed has turned out to be invalid.
    pub fn retract(&mut self) {
        (self.compared, self.failed, self.invalid) =
            (self.compared - 1, self.failed - 1, self.invalid + 1);
    }
}

pub struct Campaign {
    generator: Generator,
    seed: u64,
    pub programs: u64,
    /// One for each runner.
    pub counts: Vec<ProgramCounts>,
}

/// One program, and each runner's trial of it where there is one to go by.
pub struct Round {
    pub editable: EditableCase,
    pub trials: Vec<Option<Trial>>,
}

impl Round {
    /// The verdicts, the inputs and the program, on one line.
    pub fn line(&self) -> String {
        let inputs = self.editable.inputs.iter().map(|input| {
            let form = twinsor_core::element::describe(&input.tensor);
            let grad = if self.editable.grad.contains(&input.name) { " grad" } else { "" };
            format!("{}: {form} {}{grad}", input.name, input.layout.name())
                .replace(" contiguous", "")
        });
        let program: Vec<_> = inputs.chain(lines(&self.editable, &CASE_FILE)).collect();
        let verdicts = self.trials.iter().map(|trial| match trial {
            Some(trial) => trial.outcome.verdict.name(),
            None => "invalid",
        });
        format!("{}: {}", verdicts.collect::<Vec<_>>().join(", "), program.join("; "))
    }
}

impl Campaign {
    pub fn new(session: &mut ScratchSession, seed: u64, only: &[&'static str]) -> Result<Self> {
        let mut generator = Generator::new(only);
        let ops: Vec<_> = generator.ops().collect();
        if !ops.iter().any(|op| generator.is_supported(session, *op)) {
            let error =
                Diagnostic::new("nothing was compared: every op that was tried is declined");
            return Err(error.help(match only {
                [] => "`twinsor verify` shows what the runner says",
                _ => {
                    "or no valid call of it could be made up; then write a case, with `twinsor new`"
                }
            }));
        }
        Ok(Self {
            generator,
            seed,
            programs: 0,
            counts: vec![ProgramCounts::default(); session.available.len()],
        })
    }

    /// How many ops there are to draw from, and how many of those every runner was seen to decline.
    pub fn ops(&self) -> (usize, usize) {
        let declined = self.generator.supported.values().filter(|is_supported| !**is_supported);
        (self.generator.ops().count(), declined.count())
    }

    /// `None` if the next program is invalid.
    pub fn round(&mut self, session: &mut ScratchSession) -> Result<Option<Round>> {
        self.programs += 1;
        let Some(generated) = self.generator.program(session, self.seed, self.programs) else {
            self.counts.iter_mut().for_each(|counts| counts.invalid += 1);
            return Ok(None);
        };
        let Generated { editable, case, program, strict } = generated;
        // Budgets take twenty times as long as results, so they are made only for a result that differs.
        let (mut golden, mut trials) = (None, Vec::new());
        for (runner, counts) in self.counts.iter_mut().enumerate() {
            let reply = session.ask(runner, &case, &program, &strict);
            let mut trial =
                Some(session.judged(runner, &case, program.clone(), strict.clone(), reply));
            let is_open = |trial: &mut Trial| {
                !trial.outcome.differences.is_empty()
                    || (trial.outcome.verdict == Verdict::Different
                        && !session.judge(&case, runner).conventions(&program).is_empty())
            };
            if let Some(first) = trial.take_if(is_open) {
                if golden.is_none() {
                    golden = Some(session.prepare(&case)?.ok().map(|(_, golden)| golden));
                }
                let seen = golden.clone().flatten().map(|own| (first.program, own, first.reply));
                trial = seen.map(|seen| session.examined(runner, &case, seen)).transpose()?;
            }
            match trial.as_ref().map(|trial| &trial.outcome) {
                None => counts.invalid += 1,
                Some(outcome) if outcome.verdict == Verdict::Inconclusive => {
                    counts.inconclusive += 1
                }
                // A convention makes it known where only one side rejects the program.
                Some(Outcome { verdict: Verdict::Unsupported | Verdict::Known, .. }) => {
                    counts.declined += 1
                }
                Some(outcome) => {
                    counts.compared += 1;
                    counts.failed += usize::from(outcome.failed);
                    counts.ops.extend(outcome.ops.clone());
                }
            }
            trials.push(trial);
        }
        Ok(Some(Round { editable, trials }))
    }
}
