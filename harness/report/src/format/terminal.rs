//! What a person sees of a run: progress on stderr, then failures and totals on stdout.

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::text::{clipped, counted, one_line, printable};

use super::failure::{explain, warnings};
use crate::analysis::settings::OFFER;
use crate::analysis::{Analysis, caveats};
use crate::conclusion::Conclusion;
use crate::say;

/// How many failures are explained, how many more are named, and how many warnings are shown.
const EXPLAINED: usize = 20;
const NAMED: usize = 30;
const WARNINGS: usize = 5;
const FINDINGS: usize = 12;
/// So few findings of one failure each need no list.
const FEW: usize = 3;
/// How many caveats of one kind are shown.
pub(super) const CAVEATS: usize = 5;

pub struct Terminal {
    bar: ProgressBar,
    /// Whether stdout is taken, by `--json`.
    is_quiet: bool,
    failures: usize,
    /// Those that are no bugs. They wait for the end, so that they cannot crowd out any that are.
    minor: Vec<String>,
}

/// Drawn only on a terminal.
pub fn progress_bar(length: usize) -> ProgressBar {
    let look = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
    ProgressBar::new(length as u64).with_style(look.unwrap_or(ProgressStyle::default_bar()))
}

impl Terminal {
    pub fn new(cases: usize, is_quiet: bool) -> Self {
        Self { bar: progress_bar(cases), is_quiet, failures: 0, minor: Vec::new() }
    }

    /// Takes the outcomes of the next case.
    pub fn case<'a>(&mut self, outcomes: impl IntoIterator<Item = &'a Outcome>) {
        self.bar.inc(1);
        self.bar.set_length(self.bar.length().unwrap_or(0).max(self.bar.position()));
        let mut is_blamed = false;
        let is_quiet = self.is_quiet;
        for outcome in outcomes.into_iter().filter(|_| !is_quiet) {
            self.bar.set_message(one_line(&outcome.case));
            // Such a failure is the same for every runner, and is none's fault.
            let is_the_cases = outcome.verdict.blames_the_case();
            let is_soft = outcome.runner.is_empty() && outcome.verdict == Verdict::Known;
            if !(outcome.failed || is_soft) || (is_the_cases && is_blamed) {
                continue;
            }
            is_blamed |= is_the_cases;
            if is_the_cases {
                self.show(|| explain(&Outcome { runner: String::new(), ..outcome.clone() }));
            } else if outcome.severity().is_bug() {
                self.show(|| explain(outcome));
            } else {
                let is_shown = self.minor.len() < EXPLAINED + NAMED;
                self.minor.push(if is_shown { explain(outcome) } else { String::new() });
            }
        }
    }

    fn show(&mut self, text: impl Fn() -> String) {
        self.failures += 1;
        if self.failures <= EXPLAINED {
            self.bar.suspend(|| say!("{}\n", text()));
        } else if self.failures <= EXPLAINED + NAMED {
            self.bar.suspend(|| say!("{}", text().lines().next().unwrap_or_default()));
        }
    }

    /// Shows the failures that have waited, and takes the progress bar away.
    pub fn clear(&mut self) {
        for text in std::mem::take(&mut self.minor) {
            self.show(|| text.clone());
        }
        self.bar.finish_and_clear();
    }

    /// Prints the warnings, the findings, the caveats, a line for each runner and the last line.
    /// `page` is where the report is.
    pub fn finish(mut self, analysis: &Analysis, page: Option<String>) {
        self.clear();
        warn(analysis.summary.outcomes());
        if self.is_quiet {
            return;
        }
        if self.failures > EXPLAINED {
            let all = counted(self.failures, "failure");
            say!("{all}: the first {EXPLAINED} are explained above, and --json has them all");
        }
        if analysis.totals.failed > analysis.findings.len() || analysis.findings.len() > FEW {
            say!("{}:", printable(&analysis.status(one_line)));
            for finding in analysis.findings.iter().take(FINDINGS) {
                let title = finding.title(|part| clipped(&one_line(part), 60));
                let (severity, extent) = (finding.severity.name(), analysis.extent(finding));
                say!("{}", printable(&format!("  {severity:10}  {title} ({extent})")));
            }
            if analysis.findings.len() > FINDINGS {
                say!("  ... in all, {}", analysis.severities());
            }
        }
        for offered in &analysis.summary.settings {
            say!("{OFFER}:");
            offered.lines.iter().for_each(|line| say!("  {}", printable(&one_line(line))));
        }
        if let Some(page) = page.filter(|_| analysis.totals.failed > 0) {
            say!("report: {page}\n");
        }
        for line in caveats::lines(&analysis.caveats, CAVEATS) {
            say!("{}", printable(&line));
        }
        let runners = &analysis.summary.runners;
        let width = runners.iter().map(|runner| runner.name.len()).max().unwrap_or(0);
        for (runner, totals) in analysis.runners() {
            let line = match (&runner.unavailable, &runner.device) {
                (Some(reason), _) => format!("unavailable: {reason}"),
                (None, Some(device)) => format!("{totals}, on {device}"),
                (None, None) => totals.to_string(),
            };
            say!("{}", printable(&format!("{:width$}  {line}", runner.name)));
        }
        if let Some((changes, since)) = analysis.changes().zip(analysis.summary.baseline.as_ref()) {
            for regression in analysis.regressions().take(NAMED) {
                say!("{}", printable(&regression.line()));
            }
            say!("since the baseline: {changes}; {}", counted(since.regressions, "regression"));
        }
        say!("{}", last_line(&analysis.totals, &analysis.conclusion));
    }
}

/// `text` in the colour of the exit code.
pub fn last_line(text: impl ToString, conclusion: &Conclusion) -> String {
    let line = style(text.to_string()).bold();
    if conclusion.passes() { line.green() } else { line.red() }.to_string()
}

pub fn warn<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) {
    let warnings = warnings(outcomes);
    let label = style("warning").yellow().bold().for_stderr();
    for (case, warning) in warnings.iter().take(WARNINGS) {
        eprintln!("{label}: {}", printable(&format!("{case}: {warning}")));
    }
    if warnings.len() > WARNINGS {
        eprintln!("{label}: {} more are in the output of --json", warnings.len() - WARNINGS);
    }
}
