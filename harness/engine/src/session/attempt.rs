//! One case on one runner, asked again where a single answer could blame the wrong thing.

use std::collections::BTreeMap;

use twinsor_core::answer::{Answer, Cause, Reply};
use twinsor_core::arrays::TensorFile;
use twinsor_core::case::Case;
use twinsor_core::diagnostic::Result;
use twinsor_core::golden::Part;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::program::{Program, Role};
use twinsor_judge::Judge;
use twinsor_protocol::Tensor;

use super::Processes;
use crate::oracle::{Found, GoldenCache};
use crate::run::Runner;

/// A case that is ready for the runners.
pub struct ReadyCase {
    pub id: String,
    pub selector: String,
    pub found: Found,
}

pub struct Attempts<'a> {
    pub judge: Judge<'a>,
    pub case: &'a Case,
    pub ready: &'a ReadyCase,
    /// The case that the runner had last.
    pub earlier: Option<&'a ReadyCase>,
    pub repeat: usize,
    /// The runner's conventions may need more of these.
    pub goldens: &'a GoldenCache,
    pub oracle: &'a mut Option<Runner>,
}

pub struct JudgedReply {
    pub outcome: Outcome,
    /// The one that the outcome is about.
    pub reply: Reply,
    /// The answer of a model that ran in pieces, which `reply` has only digests of.
    pub tensors: Option<TensorFile>,
    /// Whether it takes the earlier case to fail again.
    pub needs_earlier: bool,
}

impl ReadyCase {
    pub fn new(case: &Case, found: Found) -> Self {
        Self { id: case.id.clone(), selector: case.selector.clone(), found }
    }

    fn run(&self, runner: &mut Runner, judge: &Judge) -> JudgedReply {
        match &self.found {
            Found::InPieces(model) => model.run(runner, judge),
            Found::Whole(program, golden) => {
                let reply = runner.run(&self.id, program, &golden.tensors);
                let forward = |own: &Program| runner.run(&self.id, own, &golden.tensors);
                let mut reply =
                    judge.ask_forward((program, golden, &reply), forward).unwrap_or(reply);
                let mut outcome = judge.judge(program, golden, &reply);
                if runner.trace_poison((&self.id, program, &golden.tensors), &outcome, &mut reply) {
                    outcome = judge.judge(program, golden, &reply);
                }
                JudgedReply { outcome, reply, tensors: None, needs_earlier: false }
            }
        }
    }
}

impl Attempts<'_> {
    /// A breakdown that `is_expected` needs no inquiry.
    pub fn run(
        &mut self,
        runner: &mut Runner,
        is_expected: impl Fn(&Outcome) -> bool,
    ) -> Result<JudgedReply> {
        let has_history = runner.is_used();
        let first = self.once(runner)?;
        match is_breakdown(&first.reply) {
            true if has_history && !is_expected(&first.outcome) => self.isolate(runner, first),
            false if first.outcome.verdict == Verdict::Unsupported => Ok(first),
            _ => self.again(runner, first),
        }
    }

    fn once(&mut self, runner: &mut Runner) -> Result<JudgedReply> {
        let judged = self.ready.run(runner, &self.judge);
        let Found::Whole(program, golden) = &self.ready.found else { return Ok(judged) };
        let outcome = Processes::new(self.goldens, self.case, self.oracle, Some(runner)).excuse(
            self.judge,
            (program, golden, &judged.reply),
            judged.outcome,
        )?;
        Ok(JudgedReply { outcome, ..judged })
    }

    /// The outputs that should be the same in every run.
    fn fixed<'r>(&self, answer: &'r Answer) -> BTreeMap<&'r String, &'r Tensor> {
        let is_random = |name: &str| {
            let Found::Whole(_, golden) = &self.ready.found else { return false };
            golden.part(Role::Storage.base(name).unwrap_or(name), Part::Draws).is_some()
        };
        answer.outputs.iter().filter(|(name, _)| !is_random(name)).collect()
    }

    /// Finds out whether the case itself breaks the runner, or what came before it did.
    fn isolate(&mut self, runner: &mut Runner, mut first: JudgedReply) -> Result<JudgedReply> {
        runner.kill();
        let alone = self.once(runner)?;
        if is_breakdown(&alone.reply) {
            return Ok(alone);
        }
        let outcome = &mut first.outcome;
        outcome.message +=
            &format!("\nbut alone in a new process it is {}", alone.outcome.verdict.name());
        outcome.verdict = Verdict::Flaky;
        if let Some(earlier) = self.earlier {
            runner.kill();
            let mut breaks = |case: &ReadyCase| is_breakdown(&case.run(runner, &self.judge).reply);
            first.needs_earlier = !breaks(earlier) && breaks(self.ready);
            runner.kill();
            outcome.message += &match first.needs_earlier {
                true => {
                    format!("; it fails again right after {}, so suspect that case", earlier.id)
                }
                false => {
                    format!(", and the case before, {}, is not enough to make it fail", earlier.id)
                }
            };
        }
        Ok(first)
    }

    /// The runs after the first. An order of summation may change from run to run, so bits that
    /// change within the tolerance only warn.
    fn again(&mut self, runner: &mut Runner, mut first: JudgedReply) -> Result<JudgedReply> {
        let mut drifts = 0;
        for number in 2..=self.repeat {
            let next = self.once(runner)?;
            let (before, now) = (first.outcome.verdict, next.outcome.verdict);
            let is_same = match (&first.reply, &next.reply) {
                (Ok(a), Ok(b)) => {
                    before.is_identical() == now.is_identical() && self.fixed(a) == self.fixed(b)
                }
                (Err(a), Err(b)) => a.cause == b.cause,
                _ => false,
            };
            if is_same {
                continue;
            }
            let is_open = now.is_declined() || now.blames_the_case();
            if (before.is_identical() && now.is_identical()) || (before == now && is_open) {
                drifts += 1;
                first.outcome.verdict = before.max(now);
                first.outcome.used =
                    first.outcome.used.into_iter().chain(next.outcome.used).reduce(f64::max);
                continue;
            }
            let change = match before == now {
                true => format!(
                    "run {number} of {} is wrong in another way than the first",
                    self.repeat
                ),
                false => format!(
                    "the first run is {}, and run {number} of {} is {}",
                    before.name(),
                    self.repeat,
                    now.name()
                ),
            };
            let mut worse = if before.always_fails() { first } else { next };
            let message = [change, worse.outcome.message].join("\n").trim_end().into();
            worse.outcome = Outcome {
                verdict: Verdict::Flaky,
                failed: true,
                listed: None,
                message,
                used: None,
                ..worse.outcome
            };
            return Ok(worse);
        }
        if drifts > 0 {
            let (runner, runs) = (self.judge.runner, self.repeat);
            first.outcome.warnings.push(format!(
                "on {runner} the bits change between runs, within the tolerance: {drifts} of {runs} differ from the first"
            ));
        }
        Ok(first)
    }
}

fn is_breakdown(reply: &Reply) -> bool {
    reply
        .as_ref()
        .is_err_and(|fault| matches!(fault.cause, Cause::Crash | Cause::Timeout | Cause::Error))
}
