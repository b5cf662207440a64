//! Times a case on each runner, and judges what the timed runs computed.

use std::time::{Duration, Instant};

use twinsor_core::case::Case;
use twinsor_core::diagnostic::Result;
use twinsor_core::golden::Golden;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::program::Program;
use twinsor_protocol::Timing;
use twinsor_report::timings::{Timed, Times};

use super::{load, times};
use crate::project::BenchSetup;
use crate::session::{Pipeline, Processes, Worker, oracle_error};

/// The runners take turns, each round in the order opposite to the last. With an even number of
/// rounds, a steady drift of the machine's speed is the same for all.
const ROUNDS: usize = 4;

/// The warm-up before each round, as a share of it. It also lets the last runner's threads go idle.
const WARMUP: f64 = 0.5;

/// Runs in one round. More would only lengthen the reply.
const MAX_RUNS: usize = 10_000;

/// The place of PyTorch among the pipeline's runners.
const PEER: usize = 0;

pub struct Timer<'a> {
    pub pipeline: &'a Pipeline,
    pub setup: BenchSetup,
}

/// A runner's rounds so far: the worst outcome, and the time of every run.
#[derive(Clone, Default)]
struct Rounds {
    outcome: Outcome,
    seconds: Vec<f64>,
}

impl Timer<'_> {
    /// One result for each runner, the peer's first.
    pub fn case(&self, worker: &mut Worker, case: &Case) -> Result<Vec<Timed>> {
        let all = match self.pipeline.golden(worker, case)? {
            Ok((program, golden)) => self.take_turns(worker, case, &program, &golden)?,
            Err(fault) => {
                let failure = Rounds { outcome: oracle_error(&fault), seconds: vec![] };
                vec![failure; worker.runners.len()]
            }
        };
        let mut results: Vec<_> =
            all.into_iter().enumerate().map(|(at, rounds)| self.result(at, case, rounds)).collect();
        let peer = results[PEER].seconds;
        for result in &mut results {
            result.ratio = result.seconds.zip(peer).and_then(|(own, peer)| own.ratio(&peer));
        }
        Ok(results)
    }

    fn take_turns(
        &self,
        Worker { runners, oracle, .. }: &mut Worker,
        case: &Case,
        program: &Program,
        golden: &Golden,
    ) -> Result<Vec<Rounds>> {
        let duration = self.setup.duration.as_secs_f64() / ROUNDS as f64;
        let warmup = duration * WARMUP;
        let timing = Timing { threads: self.setup.threads, warmup, duration, max_runs: MAX_RUNS };
        let crowded = load::warning(self.setup.threads);
        let mut all = vec![Rounds::default(); runners.len()];
        let mut order: Vec<_> = (0..runners.len()).collect();
        for round in 1..=ROUNDS {
            for &at in &order {
                let began = Instant::now();
                let reply = runners[at].time(&case.id, program, &golden.tensors, timing);
                let waited = began.elapsed();
                let judge = self.pipeline.judge(case, &self.pipeline.runners[at].name);
                let mut processes =
                    Processes::new(&self.pipeline.goldens, case, oracle, Some(&mut runners[at]));
                let seconds = reply.as_ref().map_or(&[][..], |answer| &answer.seconds);
                all[at].add(
                    round,
                    processes.judge(judge, (program, golden, &reply))?,
                    seconds,
                    waited,
                );
            }
            order.retain(|&at| all[at].outcome.verdict.is_identical());
            order.reverse();
        }
        all[PEER].outcome.warnings.extend(crowded);
        Ok(all)
    }

    fn result(&self, at: usize, case: &Case, Rounds { mut outcome, seconds }: Rounds) -> Timed {
        let runner = &self.pipeline.runners[at];
        // The file describes `verify`: it may excuse a failure here, but not make one.
        if outcome.failed {
            outcome = self.pipeline.excuse(at, case, outcome);
        }
        Timed {
            seconds: Times::of(seconds).filter(|_| outcome.verdict.is_identical()),
            outcome: self.pipeline.label(outcome, case, Some(runner)),
            peer: at == PEER,
            device: runner.hello.device.clone(),
            ratio: None,
        }
    }
}

impl Rounds {
    fn add(&mut self, round: usize, judged: Outcome, seconds: &[f64], waited: Duration) {
        let mut outcome = match times::check(seconds, waited) {
            _ if !judged.verdict.is_identical() => judged,
            Err(message) => Outcome::new(Verdict::Error, message),
            Ok(()) if seconds.is_empty() => {
                Outcome::new(Verdict::Unsupported, "this runner does not time programs")
            }
            Ok(()) => judged,
        };
        if round > 1 && !outcome.verdict.is_identical() {
            let note = format!("this is round {round}; the answers before it were right");
            outcome.message = format!("{}\n{note}", outcome.message).trim_start().into();
        }
        if round == 1 || (outcome.verdict, outcome.used) > (self.outcome.verdict, self.outcome.used)
        {
            self.outcome = outcome;
        }
        self.seconds.extend(seconds);
    }
}
