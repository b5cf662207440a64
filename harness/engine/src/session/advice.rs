//! Has the oracle make the budgets that the judge needs to name the setting behind a failure.

use twinsor_core::case::Case;
use twinsor_core::diagnostic::Result;

use super::Pipeline;
use super::attempt::{JudgedReply, ReadyCase};
use crate::oracle::Found;
use crate::run::Runner;

impl Pipeline {
    /// For the answer of the runner at `at`.
    pub(super) fn advise(
        &self,
        at: usize,
        case: &Case,
        ready: &ReadyCase,
        JudgedReply { outcome, reply, .. }: &mut JudgedReply,
        oracle: &mut Option<Runner>,
    ) -> Result<()> {
        // A trial costs another golden.
        let Found::Whole(program, golden) = &ready.found else { return Ok(()) };
        let (judge, ops) = (self.judge(case, &self.runners[at].name), case.ops());
        judge.advise((program, golden, reply), outcome, |judge| {
            let wanted = |dtype| judge.arithmetics(dtype, &ops).into_iter().collect();
            let made = self.goldens.with_more(case, &wanted, oracle)?;
            Ok(made.and_then(|made| made.ok()).map(|(_, golden)| golden))
        })
    }
}
