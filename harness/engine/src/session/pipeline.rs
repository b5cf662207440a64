//! The pipeline: each case through the oracle, the runners and the judge.

use std::num::NonZero;

use twinsor_core::answer::{Fault, Reply};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::Result;
use twinsor_core::golden::Golden;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::program::Program;
use twinsor_core::text::quoted;
use twinsor_core::tolerance::Overrides;
use twinsor_judge::{Expectations, Judge, Variant};
use twinsor_report::EXIT;

use super::attempt::{Attempts, ReadyCase};
use super::{Options, Processes};
use crate::oracle::{Found, FoundResult, GoldenCache, GoldenResult, LargeModel};
use crate::project::Project;
use crate::run::{AvailableRunner, Runner, stop_all};
use crate::tree::{self, Answered};

pub struct Pipeline {
    pub project: Project,
    pub(crate) goldens: GoldenCache,
    pub(crate) runners: Vec<AvailableRunner>,
    /// Each runner's expectations file, if it has one.
    pub(crate) expectations: Vec<Option<Expectations>>,
    pub(crate) options: Options,
    /// The tolerance of `options`.
    pub(crate) command_line: Overrides,
}

/// The processes of one thread.
pub struct Worker {
    pub oracle: Option<Runner>,
    pub runners: Vec<Runner>,
    /// The case that the runners had last.
    earlier: Option<ReadyCase>,
}

impl Drop for Worker {
    /// PyTorch takes half a second to exit in good order, and the oracle has nothing to save.
    fn drop(&mut self) {
        self.oracle.iter_mut().for_each(Runner::kill);
    }
}

impl Pipeline {
    /// The first takes over the runners in `started`.
    pub(crate) fn workers(&self, count: usize, started: Vec<Runner>) -> Vec<Worker> {
        let fresh = || self.runners.iter().map(|one| Runner::new(one.launch.clone())).collect();
        let sets = [started].into_iter().chain(std::iter::repeat_with(fresh));
        sets.take(count).map(|runners| Worker { oracle: None, runners, earlier: None }).collect()
    }

    pub fn judge<'a>(&'a self, case: &'a Case, runner: &'a str) -> Judge<'a> {
        Judge {
            overrides: [&self.project.config.tolerance, &case.tolerance, &self.command_line],
            runner,
        }
    }

    pub(crate) fn tolerances(&self, case: &Case, runner: &str) -> String {
        self.project.tolerances(case, runner, &self.command_line)
    }

    /// With all its tensors in memory.
    pub fn golden(&self, worker: &mut Worker, case: &Case) -> Result<GoldenResult> {
        Ok(self.find_golden(worker, case)?.and_then(Found::whole))
    }

    /// It has budgets for the runners here and for any that the settings name, so that it can be
    /// carried to a machine that has those.
    pub(crate) fn find_golden(&self, worker: &mut Worker, case: &Case) -> Result<FoundResult> {
        let named = self.project.config.tolerance.runners().chain(case.tolerance.runners());
        let others = named.map(|(name, _)| name).chain([""]).filter(|_| !self.options.frozen);
        let names = self.runners.iter().map(|runner| runner.name.as_str()).chain(others);
        let (ops, judges) = (case.ops(), Vec::from_iter(names.map(|name| self.judge(case, name))));
        let wanted =
            |dtype| judges.iter().flat_map(|judge| judge.arithmetics(dtype, &ops)).collect();
        self.goldens.find(case, &wanted, &mut worker.oracle)
    }

    /// The same, with what the declared conventions and flushing need where there is no PyTorch.
    pub(super) fn portable_golden(&self, worker: &mut Worker, case: &Case) -> Result<FoundResult> {
        let mut made = self.find_golden(worker, case)?;
        if let Ok(Found::Whole(program, golden)) = &mut made {
            let named = self.project.config.tolerance.runners().chain(case.tolerance.runners());
            let judges = named.map(|(name, _)| name).chain([""]).map(|name| self.judge(case, name));
            let variants: Vec<_> = judges.flat_map(|judge| judge.variants(program)).collect();
            let mut processes = Processes::new(&self.goldens, case, &mut worker.oracle, None);
            if Variant::store(&variants, program, golden, &mut processes) {
                processes.finish()?;
                self.goldens.store(golden)?;
            }
        }
        Ok(made)
    }

    /// One outcome for each runner.
    pub(super) fn verify(&self, worker: &mut Worker, case: &Case) -> Result<Vec<Outcome>> {
        let ready = match self.find_golden(worker, case)? {
            Ok(golden) => ReadyCase::new(case, golden),
            Err(fault) => {
                let failure = |at| self.store(at, case, None, oracle_error(&fault));
                return (0..self.runners.len()).map(failure).collect();
            }
        };
        let (earlier, repeat) =
            (worker.earlier.as_ref(), self.options.repeat.map_or(1, NonZero::get));
        let one = |(at, runner): (usize, &mut Runner)| {
            let judge = self.judge(case, &self.runners[at].name);
            let (goldens, oracle) = (&self.goldens, &mut worker.oracle);
            let mut attempts =
                Attempts { judge, case, ready: &ready, earlier, repeat, goldens, oracle };
            let is_excused = |outcome: &Outcome| !self.excuse(at, case, outcome.clone()).failed;
            let mut judged = attempts.run(runner, is_excused)?;
            if let Found::Whole(program, golden) = &ready.found
                && judged.outcome.verdict == Verdict::Different
                && !is_excused(&judged.outcome)
            {
                let seen = (program, golden, &judged.reply);
                let mut processes =
                    Processes::new(&self.goldens, case, &mut worker.oracle, Some(runner));
                processes.explain(judge, seen, &mut judged.outcome)?;
            }
            let answered = match (&ready.found, &judged.tensors) {
                (_, Some(tensors)) => Answered::OnDisk(tensors),
                (Found::Whole(program, _), _)
                | (Found::InPieces(LargeModel { program, .. }), _) => {
                    Answered::Reply(program, &judged.reply)
                }
            };
            let mut outcome = self.store(at, case, Some(answered), judged.outcome)?;
            if let Some(earlier) = earlier.filter(|_| judged.needs_earlier && outcome.failed) {
                outcome.rerun =
                    self.rerun(&[&earlier.selector, &case.selector], Some(&self.runners[at]));
            }
            Ok(outcome)
        };
        let outcomes = worker.runners.iter_mut().enumerate().map(one).collect();
        worker.earlier = Some(ready);
        outcomes
    }

    /// Lets the processes of `workers` exit. Gives a failure for each runner that died or hung in
    /// doing so, which no expectations file excuses.
    pub(crate) fn stop(&self, workers: &mut [Worker]) -> Vec<Outcome> {
        let faults = stop_all(workers.iter_mut().flat_map(|worker| &mut worker.runners));
        let (command, flags) = (self.options.command(), self.options.flags());
        let selection = self.options.selection.arguments();
        let failure = |(at, runner): (usize, &AvailableRunner)| {
            let fault = faults.iter().skip(at).step_by(self.runners.len()).flatten().next()?;
            let rerun = format!("{command} {}{flags} {selection}", runner.arguments);
            Some(Outcome { rerun: rerun.trim_end().into(), ..bad_exit(&runner.name, fault) })
        };
        self.runners.iter().enumerate().filter_map(failure).collect()
    }

    /// Stores and judges the reply of the runner at `at`.
    pub(crate) fn outcome(
        &self,
        at: usize,
        case: &Case,
        seen @ (program, _, reply): (&Program, &Golden, &Reply),
        mut processes: Processes,
    ) -> Result<Outcome> {
        let judge = self.judge(case, &self.runners[at].name);
        let mut outcome = processes.judge(judge, seen)?;
        processes.explain(judge, seen, &mut outcome)?;
        self.store(at, case, Some(Answered::Reply(program, reply)), outcome)
    }

    fn store(
        &self,
        at: usize,
        case: &Case,
        answered: Option<Answered>,
        outcome: Outcome,
    ) -> Result<Outcome> {
        let runner = &self.runners[at];
        tree::write_current(&self.project.current(&runner.name), &case.id, answered)?;
        Ok(self.label(self.excuse(at, case, outcome), case, Some(runner)))
    }

    /// `outcome` as the expectations file of the runner at `at` sees it.
    pub(crate) fn excuse(&self, at: usize, case: &Case, mut outcome: Outcome) -> Outcome {
        // What a convention has excused needs no entry.
        if let Some(expectations) =
            self.expectations[at].as_ref().filter(|_| outcome.verdict != Verdict::Known)
        {
            expectations.apply(case, &self.runners[at].hello, &mut outcome);
        }
        outcome
    }

    /// Says whose outcome it is, and how to get a failure again.
    pub fn label(
        &self,
        mut outcome: Outcome,
        case: &Case,
        runner: Option<&AvailableRunner>,
    ) -> Outcome {
        outcome.case = case.id.clone();
        outcome.ops = case.ops().into_iter().map(String::from).collect();
        outcome.runner = runner.map(|runner| runner.name.clone()).unwrap_or_default();
        if outcome.failed {
            outcome.source = format!("{}:{}", case.file, case.line);
            outcome.rerun = self.rerun(&[&case.selector], runner);
        }
        outcome
    }

    /// The arguments that run these cases, one after the other in one process.
    fn rerun(&self, selectors: &[&String], runner: Option<&AvailableRunner>) -> String {
        let (command, mut flags) = match runner {
            Some(runner) => {
                (self.options.command(), format!(" {}{}", runner.arguments, self.options.flags()))
            }
            None => ("generate", String::new()),
        };
        flags += if selectors.len() > 1 { " -j 1" } else { "" };
        let words = selectors.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(" ");
        match selectors.iter().any(|text| text.starts_with('-')) {
            true => format!("{command}{flags} -- {words}"),
            false => format!("{command} {words}{flags}"),
        }
    }
}

pub fn oracle_error(fault: &Fault) -> Outcome {
    Outcome { stderr: fault.log.clone(), ..Outcome::new(Verdict::OracleError, &fault.message) }
}

/// The result of a runner that died or hung when it should exit.
pub fn bad_exit(runner: &str, fault: &Fault) -> Outcome {
    Outcome { case: EXIT.into(), runner: runner.into(), ..Outcome::of_fault(fault) }
}
