//! Work on a single case, with all its tensors at hand.

use twinsor_cases::Selection;
use twinsor_core::answer::{Answer, Fault, Reply};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, Result};
use twinsor_core::golden::Golden;
use twinsor_core::outcome::Outcome;
use twinsor_core::program::Program;
use twinsor_protocol::wire::Omitted;

use crate::oracle::GoldenResult;
use crate::project::{Project, RunnerSelection};
use crate::session::{Options, Pipeline, Processes, Session, Worker, oracle_error};
use crate::tree::stored_answers;

pub struct OneCase {
    pub case: Case,
    pub(crate) pipeline: Pipeline,
    pub(crate) worker: Worker,
}

fn only(target: &str, cases: &[Case]) -> Result<Case> {
    let [case] = cases else {
        let first: Vec<_> = cases.iter().take(10).map(|case| &case.id[..]).collect();
        let error = Diagnostic::new(format!("`{target}` is {} cases", cases.len()));
        return Err(error.help(format!("name one, such as:\n{}", first.join("\n"))));
    };
    Ok(case.clone())
}

impl OneCase {
    /// `target` must select exactly one.
    pub fn open(
        target: &str,
        runners: Option<RunnerSelection>,
        frozen: bool,
        notify: Notify,
    ) -> std::result::Result<Self, Diagnostics> {
        let selection = Selection::of(target);
        let options = Options { selection, runners, frozen, ..Options::default() };
        let session = Session::open(options, notify)?;
        Ok(Self::of(only(target, &session.cases)?, session))
    }

    /// The same case, with no oracle and no runner.
    pub(crate) fn load(
        target: &str,
        project: &Project,
        notify: Notify,
    ) -> std::result::Result<Case, Diagnostics> {
        let mut errors = Diagnostics::default();
        let cases = project.require_cases(&Selection::of(target), &mut errors);
        errors.finish(notify)?;
        Ok(only(target, &cases)?)
    }

    pub(crate) fn of(case: Case, Session { pipeline, mut workers, .. }: Session) -> Self {
        Self { case, pipeline, worker: workers.swap_remove(0) }
    }

    pub fn golden(&mut self) -> Result<GoldenResult> {
        self.pipeline.golden(&mut self.worker, &self.case)
    }

    pub(crate) fn require_golden(&mut self) -> Result<(Program, Golden)> {
        self.golden()?.map_err(|fault| {
            Diagnostic::new(format!("{} has no golden: {}", self.case.id, fault.message))
        })
    }

    /// The result to show where the oracle has failed.
    pub fn oracle_failure(&self, fault: &Fault) -> Outcome {
        self.pipeline.label(oracle_error(fault), &self.case, None)
    }

    /// Each runner's. If none was named, also the stored answers of any others, such as one from
    /// `--exec`, which cannot be run again by its name.
    pub fn answers(&mut self, program: &Program, golden: &Golden) -> Result<Vec<(Outcome, Reply)>> {
        let (Self { case, pipeline, worker }, mut answers) = (self, Vec::new());
        for (at, runner) in worker.runners.iter_mut().enumerate() {
            let reply = runner.run(&case.id, program, &golden.tensors);
            let processes =
                Processes::new(&pipeline.goldens, case, &mut worker.oracle, Some(runner));
            answers
                .push((pipeline.outcome(at, case, (program, golden, &reply), processes)?, reply));
        }
        let Pipeline { project, options, .. } = &*pipeline;
        let is_named = !options.runners.as_ref().is_some_and(RunnerSelection::is_default);
        if is_named || golden.record.rejected.is_some() {
            return Ok(answers);
        }
        for (runner, outputs) in stored_answers(&project.current(""), &project.golden(), &case.id) {
            if answers.iter().all(|(outcome, _)| outcome.runner != runner) {
                let omit = |name: &String| Omitted {
                    name: name.clone(),
                    reason: "it was not stored".into(),
                };
                let omitted = program.compared().map(omit).collect();
                let reply = Ok(Answer { outputs, omitted, ..Answer::default() });
                let mut processes =
                    Processes::new(&pipeline.goldens, case, &mut worker.oracle, None);
                let outcome =
                    processes.judge(pipeline.judge(case, &runner), (program, golden, &reply))?;
                let (case, runner) = (case.id.clone(), format!("{runner} (last run)"));
                answers.push((Outcome { case, runner, ..outcome }, reply));
            }
        }
        Ok(answers)
    }
}
