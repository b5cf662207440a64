//! Has the oracle make the budgets that the judge needs to name the setting behind a failure.

use twinsor_core::case::Case;
use twinsor_core::diagnostic::Result;

use super::Pipeline;
use super::attempt::{JudgedReply, ReadyCase};
use crate::run::Runner;

impl Pipeline {
    /// For the answer of the runner at `at`.
    pub(super) fn advise(
        &self,
        at: usize,
        case: &Case,
        ReadyCase { program, golden, .. }: &ReadyCase,
        JudgedReply { outcome, reply, .. }: &mut JudgedReply,
        oracle: &mut Option<Runner>,
    ) -> Result<()> {
        let (judge, ops) = (self.judge(case, &self.runners[at].name), case.ops());
        judge.advise((program, golden, reply), outcome, |judge| {
            let wanted = |dtype| judge.arithmetics(dtype, &ops).into_iter().collect();
            let made = self.goldens.with_more(case, &wanted, oracle)?;
            Ok(made.and_then(|made| made.ok()).map(|(_, golden)| golden))
        })
    }
}
