//! What a person sees of a run: progress on stderr, then failures and totals on stdout.

use console::style;
use indexmap::{IndexMap, IndexSet};
use indicatif::{ProgressBar, ProgressStyle};

use super::{View, explain};
use crate::judge::{Outcome, Verdict};
use crate::say;
use crate::text::{clipped, counted, one_line, printable};

/// How many failures are explained, how many more are named, and how many warnings are shown.
const EXPLAINED: usize = 20;
const NAMED: usize = 30;
const WARNINGS: usize = 5;
const FINDINGS: usize = 10;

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
    pub fn case<'a>(&mut self, outcomes: impl IntoIterator<Item = &'a Outcome>) {
        self.bar.inc(1);
        self.bar.set_length(self.bar.length().unwrap_or(0).max(self.bar.position()));
        for (at, outcome) in outcomes.into_iter().enumerate().filter(|_| !self.is_quiet) {
            self.bar.set_message(one_line(&outcome.case));
            // The oracle's failure is the same for every runner, and is none's fault.
            let is_oracles = outcome.verdict == Verdict::OracleError;
            let is_soft = outcome.runner.is_empty() && outcome.verdict == Verdict::Known;
            if !(outcome.failed || is_soft) || (is_oracles && at > 0) {
                continue;
            }
            self.failures += 1;
            if self.failures > EXPLAINED + NAMED {
                continue;
            }
            let text = if is_oracles {
                explain(&Outcome { runner: String::new(), ..outcome.clone() })
            } else {
                explain(outcome)
            };
            match self.failures {
                ..=EXPLAINED => self.bar.suspend(|| say!("{text}\n")),
                _ => self.bar.suspend(|| say!("{}", text.lines().next().unwrap_or_default())),
            }
        }
    }

    /// Takes the progress bar away.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// Prints the warnings, the findings, a line for each runner and the last line. `page` is where
    /// the report is.
    pub fn finish(self, view: &View, page: Option<String>) {
        warn(view.summary.outcomes());
        if self.is_quiet {
            return;
        }
        if self.failures > EXPLAINED {
            say!(
                "{}: the first {EXPLAINED} are explained above, and --json has them all",
                counted(self.failures, "failure")
            );
        }
        if view.totals.failed > view.findings.len() {
            say!("{}:", view.status());
            for finding in view.findings.iter().take(FINDINGS) {
                let title = finding.title(|part| clipped(&one_line(part), 60));
                say!("{}", printable(&format!("  {title} ({})", view.extent(finding))));
            }
        }
        if let Some(page) = page.filter(|_| view.totals.failed > 0) {
            say!("report: {page}\n");
        }
        let runners = &view.summary.runners;
        let width = runners.iter().map(|runner| runner.name.len()).max().unwrap_or(0);
        for (runner, totals) in view.runners() {
            let own = || view.summary.outcomes().filter(|outcome| outcome.runner == runner.name);
            let line = match (&runner.unavailable, &runner.device) {
                (Some(reason), _) => format!("unavailable: {reason}"),
                (None, Some(device)) => format!("{totals}, on {device}"),
                (None, None) => totals.to_string(),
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
        if let Some((changes, since)) = view.changes().zip(view.summary.baseline.as_ref()) {
            let regressions = view.summary.results.iter().filter(|entry| entry.is_regression());
            for entry in regressions.take(NAMED) {
                let whose = if entry.runner.is_empty() { "" } else { " on " };
                let was = entry.was.map_or("absent", Verdict::name);
                let line = format!(
                    "{}{whose}{} is {}, was {was}",
                    entry.case,
                    entry.runner,
                    entry.verdict.name()
                );
                say!("regression: {}", printable(&one_line(&line)));
            }
            say!("since the baseline: {changes}; {}", counted(since.regressions, "regression"));
        }
        let line = style(&view.totals).bold();
        say!("{}", if view.exit_code() == 0 { line.green() } else { line.red() });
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
