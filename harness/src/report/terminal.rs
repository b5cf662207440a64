//! What a person sees of a run: progress on stderr, then failures and totals on stdout.

use console::style;
use indexmap::{IndexMap, IndexSet};
use indicatif::{ProgressBar, ProgressStyle};

use super::{RunnerInfo, Totals, explain};
use crate::judge::{Outcome, Verdict};
use crate::say;
use crate::text::{clipped, counted, printable};

/// How many failures are explained, how many more are named, and how many warnings are shown.
const EXPLAINED: usize = 20;
const NAMED: usize = 30;
const WARNINGS: usize = 5;

pub struct Terminal {
    bar: ProgressBar,
    /// Whether stdout is taken, by `--json`.
    is_quiet: bool,
    failures: usize,
}

/// Drawn only on a terminal.
pub fn progress_bar(length: usize) -> ProgressBar {
    let look = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
    ProgressBar::new(length as u64).with_style(look.unwrap_or(ProgressStyle::default_bar()))
}

impl Terminal {
    pub fn new(cases: usize, is_quiet: bool) -> Self {
        Self { bar: progress_bar(cases), is_quiet, failures: 0 }
    }

    /// Takes the outcomes of the next case.
    pub fn case(&mut self, outcomes: &[Outcome]) {
        self.bar.inc(1);
        self.bar.set_length(self.bar.length().unwrap_or(0).max(self.bar.position()));
        for (at, outcome) in outcomes.iter().enumerate().filter(|_| !self.is_quiet) {
            self.bar.set_message(outcome.case.clone());
            // The oracle's failure is the same for every runner, and is none's fault.
            let is_oracles = outcome.verdict == Verdict::OracleError;
            let is_soft = outcome.runner.is_empty() && outcome.verdict == Verdict::Known;
            if !(outcome.failed || is_soft) || (is_oracles && at > 0) {
                continue;
            }
            self.failures += 1;
            let text = if is_oracles {
                explain(&Outcome { runner: String::new(), ..outcome.clone() })
            } else {
                explain(outcome)
            };
            match self.failures {
                ..=EXPLAINED => self.bar.suspend(|| say!("{text}\n")),
                count if count <= EXPLAINED + NAMED => {
                    self.bar.suspend(|| say!("{}", text.lines().next().unwrap_or_default()))
                }
                _ => {}
            }
        }
    }

    /// Prints the warnings, a line for each runner and the last line.
    pub fn finish(self, outcomes: &[Outcome], runners: &[RunnerInfo]) -> Totals {
        self.bar.finish_and_clear();
        let mut totals = Totals::of(outcomes);
        totals.unavailable = runners.iter().filter(|runner| runner.unavailable.is_some()).count();
        warn(outcomes);
        if self.is_quiet {
            return totals;
        }
        if self.failures > EXPLAINED {
            say!(
                "{}: the first {EXPLAINED} are explained above, and --json has them all\n",
                counted(self.failures, "failure")
            );
        }
        let width = runners.iter().map(|runner| runner.name.len()).max().unwrap_or(0);
        for runner in runners {
            let own = || outcomes.iter().filter(|outcome| outcome.runner == runner.name);
            let line = match (&runner.unavailable, &runner.device) {
                (Some(reason), _) => format!("unavailable: {reason}"),
                (None, Some(device)) => format!("{}, on {device}", Totals::of(own())),
                (None, None) => Totals::of(own()).to_string(),
            };
            say!("{}", printable(&format!("{:width$}  {line}", runner.name)));
            let mut reasons = IndexMap::<_, usize>::new();
            for outcome in own().filter(|outcome| {
                outcome.verdict.is_declined() && !outcome.failed && outcome.listed.is_none()
            }) {
                *reasons.entry(clipped(&outcome.message, 100)).or_default() += 1;
            }
            for (reason, count) in reasons.sorted_by(|_, a, _, b| b.cmp(a)).take(WARNINGS) {
                say!(
                    "{:width$}    {count} declined: {}",
                    "",
                    printable(&reason.replace('\n', " "))
                );
            }
        }
        let line = style(&totals).bold();
        say!(
            "{}",
            if totals.failed > 0 || totals.compared_nothing() { line.red() } else { line.green() }
        );
        totals
    }
}

/// Each once, however many runners share it.
pub fn warn<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) {
    let all = outcomes
        .into_iter()
        .flat_map(|outcome| outcome.warnings.iter().map(|warning| (&outcome.case, warning)));
    let warnings: IndexSet<_> = all.collect();
    let label = style("warning").yellow().bold().for_stderr();
    for (case, warning) in warnings.iter().take(WARNINGS) {
        eprintln!("{label}: {}", printable(&format!("{case}: {warning}")));
    }
    if warnings.len() > WARNINGS {
        eprintln!("{label}: {} more are in the output of --json", warnings.len() - WARNINGS);
    }
}
