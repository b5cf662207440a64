//! Annotations for GitHub Actions: one for each finding, on the line where its example's case starts.

use std::path::{Path, PathBuf};

use twinsor_core::text::{clipped, one_line, visible};

use super::failure::account_with_rerun;
use crate::analysis::{Analysis, caveats};

/// GitHub shows ten of each level for a step.
const SHOWN: usize = 10;
const WIDTH: usize = 2000;
/// How many caveats of one kind are listed.
const CAVEATS: usize = 3;

/// The lines to print; none outside Actions. A shard leaves them to the merge.
pub fn annotations(analysis: &Analysis, root: &Path) -> Vec<String> {
    if std::env::var("GITHUB_ACTIONS").as_deref() != Ok("true") || analysis.summary.shard.is_some()
    {
        return Vec::new();
    }
    // GitHub wants paths from the top of the repository, and the project may lie deeper.
    let workspace =
        std::env::var_os("GITHUB_WORKSPACE").and_then(|at| PathBuf::from(at).canonicalize().ok());
    let project = workspace.and_then(|top| root.strip_prefix(top).ok()).unwrap_or(Path::new(""));
    let is_lenient = analysis.summary.counts_only_regressions();
    // Only these can fail the run without being in a finding.
    let lack = analysis.conclusion.lack("compared", one_line);
    let quiet = analysis.regressions().filter(|one| !one.is_failure).take(SHOWN);
    let causes = lack.into_iter().chain(quiet.map(|one| one.line()));
    let mut lines = Vec::from_iter(general("error", "Twinsor", causes.collect()));
    for finding in analysis.findings.iter().take(SHOWN) {
        let example = &analysis.summary.results[finding.example];
        let place = example.source.rsplit_once(':').map(|(file, line)| {
            let file = property(&project.join(file).to_string_lossy());
            format!("file={file},line={},", property(line))
        });
        let mut text =
            format!("{}, such as {}\n", analysis.extent(finding), one_line(&example.case));
        text += &account_with_rerun(example, WIDTH);
        lines.push(format!(
            "::{} {}title={}::{}",
            if is_lenient && !finding.is_new { "warning" } else { "error" },
            place.unwrap_or_default(),
            property(&finding.title(|part| clipped(part, 60))),
            data(&text),
        ));
    }
    if let Some(rest) = analysis.findings.get(SHOWN..).filter(|rest| !rest.is_empty()) {
        lines.push(format!("::notice title=Twinsor::report.html has {} more findings", rest.len()));
    }
    lines.extend(general(
        "notice",
        "Loosened or left out",
        caveats::lines(&analysis.caveats, CAVEATS),
    ));
    lines
}

/// An annotation on no file, if there are `lines`.
fn general(level: &str, title: &str, lines: Vec<String>) -> Option<String> {
    (!lines.is_empty()).then(|| format!("::{level} title={title}::{}", data(&lines.join("\n"))))
}

fn data(text: &str) -> String {
    visible(text).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
