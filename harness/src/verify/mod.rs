//! The pipeline: each case through the oracle, the runners and the judge.

mod details;
mod ledger;
mod schedule;
pub mod shard;
mod update;

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

pub use ledger::{Ledger, Offer, Recorder, Standing};
pub use schedule::in_order;
pub use update::{Seen, Update};

use crate::case::Case;
use crate::doc::Result;
use crate::judge::{Expectations, Judge, Outcome, Verdict};
use crate::project::Project;
use crate::run::{Fault, Member, Program, Reply, Runner};
use crate::text::quoted;
use crate::tolerance::Overrides;
use crate::tree::{self, Golden, Goldens, Prepared};

pub struct Pipeline {
    pub project: Project,
    pub goldens: Goldens,
    /// The runners, each with its expectations file if it has one.
    pub members: Vec<(Member, Option<Expectations>)>,
    pub command_line: Overrides,
    /// The command of a rerun, and its flags besides those that choose the case and the runner.
    pub command: &'static str,
    pub flags: String,
    /// The versions of PyTorch that made the goldens used so far.
    pub made_by: Mutex<BTreeSet<String>>,
}

/// The processes of one thread.
pub struct Worker {
    oracle: Option<Runner>,
    pub runners: Vec<Runner>,
}

impl Pipeline {
    /// At most `jobs` workers for `cases` cases. The first takes over the runners in `started`.
    pub fn workers(&self, jobs: usize, cases: usize, started: Vec<Runner>) -> Vec<Worker> {
        let fresh =
            || self.members.iter().map(|(member, _)| Runner::new(member.launch.clone())).collect();
        let sets = [started].into_iter().chain(std::iter::repeat_with(fresh));
        sets.take(jobs.min(cases)).map(|runners| Worker { oracle: None, runners }).collect()
    }

    pub fn judge<'a>(&'a self, case: &'a Case, runner: &'a str) -> Judge<'a> {
        Judge {
            overrides: [&self.project.config.tolerance, &case.tolerance, &self.command_line],
            runner,
        }
    }

    /// The golden of `case`. It has budgets for the runners here and for any that the settings
    /// name, so that it can be carried to a machine that has those.
    pub fn prepare(&self, worker: &mut Worker, case: &Case) -> Result<Prepared> {
        let named = self
            .project
            .config
            .tolerance
            .runners()
            .chain(case.tolerance.runners())
            .map(|(name, _)| name);
        let others = named.chain([""]).filter(|_| self.goldens.oracle.is_some());
        let (mut models, ops) = (BTreeSet::from([String::new()]), case.ops());
        for runner in self.members.iter().map(|(member, _)| member.name.as_str()).chain(others) {
            self.judge(case, runner).models(&ops, &mut models);
        }
        self.goldens.get(case, models, &mut worker.oracle)
    }

    /// One outcome for each runner.
    pub fn verify(&self, worker: &mut Worker, case: &Case) -> Result<Vec<Outcome>> {
        let prepared = self.prepare(worker, case)?;
        if let Ok((_, golden)) = &prepared {
            let mut versions = self.made_by.lock().unwrap_or_else(PoisonError::into_inner);
            versions.insert(golden.record.provenance.torch.clone());
        }
        let one = |(at, runner): (usize, &mut Runner)| match &prepared {
            Ok((program, golden)) => {
                let reply = runner.run(&case.id, program, &golden.tensors);
                self.outcome(at, case, Ok((program, golden, &reply)))
            }
            Err(fault) => self.outcome(at, case, Err(fault)),
        };
        worker.runners.iter_mut().enumerate().map(one).collect()
    }

    /// Stores and judges the reply of the runner at `member`. The error is the oracle's.
    pub fn outcome(
        &self,
        member: usize,
        case: &Case,
        ran: std::result::Result<(&Program, &Golden, &Reply), &Fault>,
    ) -> Result<Outcome> {
        let (member, expectations) = &self.members[member];
        let answered = ran.ok().map(|(program, _, reply)| (program, reply));
        tree::write_current(&self.project.current(&member.name), &case.id, answered)?;
        let judge = self.judge(case, &member.name);
        let mut outcome = ran.map_or_else(oracle_error, |(program, golden, reply)| {
            judge.judge(program, golden, reply)
        });
        if let Some(expectations) = expectations {
            expectations.apply(case, &member.hello, &mut outcome);
        }
        Ok(self.label(outcome, case, Some(member)))
    }

    /// Says whose outcome it is, and how to get a failure again.
    pub fn label(&self, mut outcome: Outcome, case: &Case, member: Option<&Member>) -> Outcome {
        outcome.case = case.id.clone();
        outcome.ops = case.ops().into_iter().map(String::from).collect();
        outcome.runner = member.map(|member| member.name.clone()).unwrap_or_default();
        if outcome.failed {
            outcome.source = format!("{}:{}", case.file, case.line);
            let (command, flags) = match member {
                Some(member) => (self.command, format!(" {}{}", member.arguments, self.flags)),
                None => ("generate", String::new()),
            };
            outcome.rerun = match quoted(&case.selector) {
                selector if case.selector.starts_with('-') => {
                    format!("{command}{flags} -- {selector}")
                }
                selector => format!("{command} {selector}{flags}"),
            };
        }
        outcome
    }
}

pub fn oracle_error(fault: &Fault) -> Outcome {
    Outcome { stderr: fault.log.clone(), ..Outcome::new(Verdict::OracleError, &fault.message) }
}
