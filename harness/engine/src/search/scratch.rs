//! Tries cases on PyTorch and the runners, and leaves the project's trees alone.

use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;
use twinsor_core::answer::{Fault, Reply};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, Result};
use twinsor_core::golden::Golden;
use twinsor_core::outcome::{Elements, Outcome, Severity};
use twinsor_core::program::{Program, Traced};
use twinsor_core::tolerance::{Overrides, Settings};
use twinsor_judge::Judge;
use twinsor_report::symptom::{Defect, Symptom};

use crate::oracle::{GoldenCache, GoldenResult, Oracle};
use crate::project::{Project, RunnerSelection, Torch};
use crate::run::{AvailableRunner, Runner, RunnerSet};
use crate::session::Processes;
use crate::tree;

pub struct ScratchSession {
    pub project: Project,
    pub available: Vec<AvailableRunner>,
    runners: Vec<Runner>,
    goldens: GoldenCache,
    oracle: Option<Runner>,
    command_line: Overrides,
    /// Holds the tree of `goldens`.
    _scratch: TempDir,
}

/// One case on one runner.
pub struct Trial {
    pub program: Program,
    pub golden: Golden,
    pub reply: Reply,
    /// No expectations file has had its say.
    pub outcome: Outcome,
}

/// A failure's severity and its cause.
pub type Grade = (Severity, Option<String>);

impl Trial {
    /// `None` unless the runner has failed.
    pub fn symptom(&self) -> Option<Symptom> {
        let mut symptom =
            Some(Symptom::of(&self.outcome)).filter(|own| own.verdict.always_fails())?;
        if let (Some(first), Ok(answer)) = (self.outcome.telling(), &self.reply) {
            let pair =
                answer.outputs.get(&first.output).zip(self.golden.tensors.get(&first.output));
            if symptom.defect == Defect::Shape && pair.is_some_and(|(a, b)| a.dtype != b.dtype) {
                symptom.defect = Defect::DType;
            }
        }
        Some(symptom)
    }

    pub fn grade(&self) -> Grade {
        (self.outcome.severity(), self.outcome.cause.clone())
    }

    /// Those of the tensor that the failure is known by.
    pub fn bad_elements(&self) -> Option<&Elements> {
        self.outcome.telling()?.elements.as_ref()
    }
}

impl Drop for ScratchSession {
    /// PyTorch takes half a second to exit in good order, and the oracle has nothing to save.
    fn drop(&mut self) {
        self.oracle.iter_mut().for_each(Runner::kill);
    }
}

impl ScratchSession {
    /// Starts the runners of `choice`, unless there are `errors`.
    pub fn open(
        project: Project,
        choice: &RunnerSelection,
        tolerance: Settings,
        mut errors: Diagnostics,
        notify: Notify,
    ) -> std::result::Result<Self, Diagnostics> {
        let torch = Torch::find(&project.root);
        let candidates = choice.candidates(&project, torch.as_ref(), &mut errors);
        let oracle = Oracle::find(torch.as_ref(), 0).map_err(|error| {
            error.help("new programs have no stored goldens; `twinsor setup` provides PyTorch")
        });
        let oracle = errors.keep(oracle);
        errors.finish(notify)?;
        let (set, mut errors) = (RunnerSet::start(candidates), Diagnostics::default());
        set.require(&mut errors);
        errors.finish(notify)?;
        let scratch = tempfile::Builder::new().prefix("twinsor-").tempdir();
        let scratch =
            scratch.map_err(|cause| Diagnostic::io("write to", &std::env::temp_dir(), cause))?;
        let process = oracle.as_ref().map(Oracle::start).transpose()?;
        let tree = PathBuf::from(scratch.path());
        Ok(Self {
            project,
            available: set.available,
            runners: set.runners,
            goldens: GoldenCache::new(tree, oracle, false),
            oracle: process,
            command_line: Overrides::command_line(tolerance),
            _scratch: scratch,
        })
    }

    /// Spares the making of a golden that the project has. A model's takes minutes.
    pub fn borrow_golden(&self, case: &Case) {
        if let Ok(bytes) = std::fs::read(tree::path(&self.project.golden(), &case.id)) {
            // Without the copy, it is only made again.
            let _ = twinsor_core::files::write_atomically(
                &tree::path(&self.goldens.tree, &case.id),
                &bytes,
            );
        }
    }

    /// The program and its golden, with budgets for every runner here.
    pub fn prepare(&mut self, case: &Case) -> Result<GoldenResult> {
        let mut oracle = self.oracle.take();
        let (ops, judges) =
            (case.ops(), || (0..self.available.len()).map(|at| self.judge(case, at)));
        let wanted = |dtype| judges().flat_map(|judge| judge.arithmetics(dtype, &ops)).collect();
        let golden = self.goldens.get(case, &wanted, &mut oracle);
        self.oracle = oracle;
        golden
    }

    /// What each step returns, if PyTorch accepts the steps. This costs no budgets.
    pub fn trace(&mut self, case: &Case) -> Option<(Program, Vec<Traced>)> {
        let program = Program::unresolved(case);
        let mut answer = self.oracle.as_mut()?.ask("trace", &case.id, &program, json!({})).ok()?;
        let trace: Vec<Traced> = serde_json::from_value(answer.extra.remove("trace")?).ok()?;
        Some((program.resolve(case, &trace), trace))
    }

    /// PyTorch's results with no budgets, so that only the same results pass.
    pub fn strict_golden(&mut self, case: &Case, program: &Program) -> Option<Golden> {
        let asked = Program { unchanged: Vec::new(), ..program.clone() };
        let tensors = self.oracle.as_mut()?.ask("ops", &case.id, &asked, json!({})).ok()?.outputs;
        let mut golden = Golden { tensors, ..Golden::default() };
        golden.record.outputs = program.outputs.clone();
        golden.whole().ok()
    }

    pub fn ask(&mut self, runner: usize, case: &Case, program: &Program, golden: &Golden) -> Reply {
        let overrides = [&self.project.config.tolerance, &case.tolerance, &self.command_line];
        let judge = Judge { overrides, runner: &self.available[runner].name };
        let mut run =
            |program: &Program| self.runners[runner].run(&case.id, program, &golden.tensors);
        let reply = run(program);
        judge.ask_forward((program, golden, &reply), run).unwrap_or(reply)
    }

    pub fn judge<'a>(&'a self, case: &'a Case, runner: usize) -> Judge<'a> {
        let overrides = [&self.project.config.tolerance, &case.tolerance, &self.command_line];
        Judge { overrides, runner: &self.available[runner].name }
    }

    /// The inner error is the oracle's.
    pub fn trial(
        &mut self,
        runner: usize,
        case: &Case,
    ) -> Result<std::result::Result<Trial, Fault>> {
        let (program, golden) = match self.prepare(case)? {
            Ok(prepared) => prepared,
            Err(fault) => return Ok(Err(fault)),
        };
        let reply = self.ask(runner, case, &program, &golden);
        self.examined(runner, case, (program, golden, reply)).map(Ok)
    }

    /// As `verify` judges a reply: under the runner's conventions, and with a severity and a cause.
    pub fn examined(
        &mut self,
        runner: usize,
        case: &Case,
        (program, golden, mut reply): (Program, Golden, Reply),
    ) -> Result<Trial> {
        let overrides = [&self.project.config.tolerance, &case.tolerance, &self.command_line];
        let judge = Judge { overrides, runner: &self.available[runner].name };
        let (process, mut outcome) =
            (&mut self.runners[runner], judge.judge(&program, &golden, &reply));
        if process.trace_poison((&case.id, &program, &golden.tensors), &outcome, &mut reply) {
            outcome = judge.judge(&program, &golden, &reply);
        }
        let mut processes = Processes::new(&self.goldens, case, &mut self.oracle, Some(process));
        let mut outcome = processes.excuse(judge, (&program, &golden, &reply), outcome)?;
        processes.explain(judge, (&program, &golden, &reply), &mut outcome)?;
        Ok(Trial { program, golden, reply, outcome: self.labelled(runner, case, outcome) })
    }

    /// By the tolerances alone.
    pub fn judged(
        &self,
        runner: usize,
        case: &Case,
        program: Program,
        golden: Golden,
        reply: Reply,
    ) -> Trial {
        let outcome = self.judge(case, runner).judge(&program, &golden, &reply);
        Trial { program, golden, reply, outcome: self.labelled(runner, case, outcome) }
    }

    fn labelled(&self, runner: usize, case: &Case, mut outcome: Outcome) -> Outcome {
        outcome.case = case.id.clone();
        outcome.ops = case.ops().into_iter().map(String::from).collect();
        outcome.runner = self.available[runner].name.clone();
        outcome
    }

    /// Lets the runners exit. Tells for each if it died or hung in doing so.
    pub fn stop(&mut self) -> Vec<Option<Fault>> {
        crate::run::stop_all(&mut self.runners)
    }

    /// Ends the other runners, and makes this one the first.
    pub fn keep_only(&mut self, runner: usize) {
        self.available = vec![self.available.swap_remove(runner)];
        self.runners = vec![self.runners.swap_remove(runner)];
    }

    /// The runner's next case is the first of a new process.
    pub fn restart(&mut self, runner: usize) {
        self.runners[runner].kill();
    }
}
