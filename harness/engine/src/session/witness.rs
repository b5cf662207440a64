//! The processes that the judge may question about one case.

use serde_json::json;
use twinsor_core::answer::{Reply, Tensors};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::Result;
use twinsor_core::golden::Golden;
use twinsor_core::outcome::Outcome;
use twinsor_core::program::Program;
use twinsor_judge::{Judge, Trial, Witness};

use crate::oracle::GoldenCache;
use crate::run::Runner;

pub struct Processes<'a> {
    goldens: &'a GoldenCache,
    case: &'a Case,
    /// It is started when first needed.
    oracle: &'a mut Option<Runner>,
    runner: Option<&'a mut Runner>,
    /// Why the oracle did not start.
    failure: Result<()>,
}

impl<'a> Processes<'a> {
    pub fn new(
        goldens: &'a GoldenCache,
        case: &'a Case,
        oracle: &'a mut Option<Runner>,
        runner: Option<&'a mut Runner>,
    ) -> Self {
        Self { goldens, case, oracle, runner, failure: Ok(()) }
    }

    /// The verdict under the runner's tolerances and conventions.
    pub fn judge(&mut self, judge: Judge, seen: (&Program, &Golden, &Reply)) -> Result<Outcome> {
        self.excuse(judge, seen, judge.judge(seen.0, seen.1, seen.2))
    }

    /// What becomes of the judge's own `outcome` under the runner's conventions.
    pub fn excuse(
        &mut self,
        judge: Judge,
        seen: (&Program, &Golden, &Reply),
        outcome: Outcome,
    ) -> Result<Outcome> {
        let outcome = Trial::new(judge, seen, self).excuse(outcome);
        self.finish().map(|()| outcome)
    }

    /// Gives a failure its severity and its cause.
    pub fn explain(
        &mut self,
        judge: Judge,
        seen: (&Program, &Golden, &Reply),
        outcome: &mut Outcome,
    ) -> Result<()> {
        Trial::new(judge, seen, self).explain(outcome);
        self.finish()
    }

    pub fn finish(&mut self) -> Result<()> {
        std::mem::replace(&mut self.failure, Ok(()))
    }
}

impl Witness for Processes<'_> {
    fn golden(&mut self, judge: &Judge) -> Option<Golden> {
        let ops = self.case.ops();
        let wanted = |dtype| judge.arithmetics(dtype, &ops).into_iter().collect();
        let made = self.goldens.with_more(self.case, &wanted, self.oracle);
        Some(made.map_err(|error| self.failure = Err(error)).ok()??.ok()?.1)
    }

    fn pytorch(&mut self, program: &Program) -> Option<Tensors> {
        let started = self.goldens.oracle.as_ref()?.started(self.oracle);
        let oracle = started.map_err(|error| self.failure = Err(error)).ok()?;
        Some(oracle.ask("ops", &self.case.id, program, json!({})).ok()?.outputs)
    }

    fn runner(&mut self, program: &Program) -> Option<Reply> {
        Some(self.runner.as_mut()?.run(&self.case.id, program, &Tensors::new()))
    }
}
