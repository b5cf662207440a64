//! Outcomes in words, and the reports of a run of pytest.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Deserialize;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics};
use twinsor_core::outcome::Outcome;
use twinsor_engine::project::{Config, Project};
use twinsor_engine::publish::{Publisher, ReportOptions};
use twinsor_report::{
    Anonymiser, Detail, Details, Facts, RunRecord, RunnerInfo, Summary, Totals, print_notice,
};

use crate::{invalid, plain};

#[derive(Deserialize)]
struct Check {
    outcome: Outcome,
    facts: Facts,
    detail: Option<Detail>,
}

#[derive(Deserialize)]
struct Run {
    checks: Vec<Check>,
    torch: String,
    runner: RunnerInfo,
    seeds: Vec<u64>,
}

/// As the terminal shows it.
#[pyfunction]
pub fn explain(outcome: &str) -> PyResult<String> {
    Ok(plain(twinsor_report::explain(&serde_json::from_str(outcome).map_err(invalid)?)))
}

/// Writes the reports in `folder`, or in the `reports/` of `root`. Gives the line of totals, and the
/// page or why there is none.
#[pyfunction]
pub fn publish(
    run: &str,
    root: PathBuf,
    folder: Option<PathBuf>,
) -> PyResult<(String, Option<PathBuf>, String)> {
    let Run { checks, torch, runner, seeds } = serde_json::from_str(run).map_err(invalid)?;
    let (mut details, mut outcomes) = (Details::default(), Vec::new());
    for (position, Check { outcome, facts, detail }) in checks.into_iter().enumerate() {
        details.cases.insert(outcome.case.clone(), Facts { position, ..facts });
        details.failures.extend(detail.map(|detail| (position, detail)));
        outcomes.push(outcome);
    }
    let mut summary = Summary::new(outcomes);
    (summary.torch, summary.runners, summary.seeds) = (Some(torch), vec![runner], seeds);
    Anonymiser::new(&root).apply(&mut summary);
    let wanted = details.wanted(&summary);
    details.failures.retain(|at, _| wanted.contains(at));
    let totals = plain(Totals::of(summary.outcomes()));

    let config = Config::read(None, &mut Diagnostics::default());
    let project = Project { root, config, exists: true };
    let options = ReportOptions { folder, ..ReportOptions::default() };
    let write = || -> Result<PathBuf, Diagnostic> {
        let mut publisher = Publisher::open(&options, &project, print_notice)?;
        publisher.discard()?;
        publisher.publish(&mut RunRecord { summary, details })?.page
    };
    Ok(match write() {
        Ok(page) => (totals, Some(page), String::new()),
        Err(error) => (totals, None, error.message),
    })
}
