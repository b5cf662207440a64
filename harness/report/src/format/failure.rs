//! One outcome in words.

use console::style;
use indexmap::IndexSet;
use twinsor_core::installation;
use twinsor_core::outcome::{Difference, Elements, Outcome, describe_cause};
use twinsor_core::text::{clipped, one_line, printable, quoted, rough};

use crate::grouping::EXIT;
use crate::phrases::on_runner;

/// How many tensors are explained in full. Those after the first mostly follow from it.
const EXPLAINED: usize = 3;

pub fn explain(outcome: &Outcome) -> String {
    let label = style(outcome.verdict.name().to_uppercase()).bold();
    let label = if outcome.failed {
        label.red()
    } else if outcome.verdict.is_identical() {
        label.green()
    } else {
        label.yellow()
    };
    let runner = on_runner(&outcome.runner);
    let mut lines = account(outcome);
    let source = (!outcome.source.is_empty()).then(|| format!("case: {}", outcome.source));
    if outcome.failed && (source.is_some() || (outcome.case == EXIT && !outcome.rerun.is_empty())) {
        lines.extend(source);
        if !outcome.rerun.is_empty() {
            let command = installation::command();
            lines.push(format!("rerun: {} {}", quoted(&command.to_string_lossy()), outcome.rerun));
        }
    }
    let body: String = lines.iter().map(|line| format!("\n  {}", one_line(line))).collect();
    format!("{label} {}", printable(&format!("{}{runner}{body}", one_line(&outcome.case))))
}

/// What went wrong, in one line.
pub(super) fn headline(outcome: &Outcome) -> String {
    let first = outcome.differences.first().map(|one| format!("{} {}", one.output, one.message));
    let line = outcome.message.lines().next().map(String::from).or(first);
    clipped(&line.unwrap_or_default(), 300)
}

/// What went wrong, in full.
pub(super) fn account(outcome: &Outcome) -> Vec<String> {
    let mut lines: Vec<String> = outcome.message.lines().map(String::from).collect();
    lines.extend(outcome.listed.as_ref().map(|reason| format!("expected: {reason}")));
    for (at, difference) in outcome.differences.iter().take(EXPLAINED).enumerate() {
        lines.extend(tensor(difference, at == 0 && outcome.ops.len() > 1));
    }
    if let Some(rest) = outcome.differences.get(EXPLAINED..).filter(|rest| !rest.is_empty()) {
        let names: Vec<_> = rest.iter().map(|difference| difference.output.as_str()).collect();
        lines.push(clipped(&format!("also wrong: {}", names.join(", ")), 300));
    }
    if let Some(difference) = &outcome.unexplained {
        lines.push("no convention or setting explains this part:".into());
        lines.extend(tensor(difference, false));
    }
    lines.extend(not_compared(outcome));
    lines.extend(severity(outcome).map(|text| format!("severity: {text}")));
    lines.extend(outcome.diff.lines().map(String::from));
    lines.extend(outcome.stderr.lines().map(|line| format!("stderr: {line}")));
    lines
}

pub(super) fn not_compared(outcome: &Outcome) -> Option<String> {
    (!outcome.omitted.is_empty()).then(|| format!("not compared: {}", outcome.omitted.join("; ")))
}

/// With the cause, where that is known. A compared file is only ever wrong.
pub(super) fn severity(outcome: &Outcome) -> Option<String> {
    let name = outcome.severity().name();
    match &outcome.cause {
        _ if !outcome.failed => None,
        Some(cause) => Some(format!("{name}; cause: {cause} ({})", describe_cause(cause))),
        None => (!outcome.runner.is_empty()).then(|| name.into()),
    }
}

/// At most `limit` characters of the account, and then the command that gives the failure again.
pub(super) fn account_with_rerun(outcome: &Outcome, limit: usize) -> String {
    let text = clipped(&account(outcome).join("\n"), limit);
    if outcome.rerun.is_empty() {
        text
    } else {
        format!("{text}\nrerun: twinsor {}", outcome.rerun)
    }
}

/// Each case's warnings once, however many runners share them.
pub(super) fn warnings<'a>(
    outcomes: impl IntoIterator<Item = &'a Outcome>,
) -> IndexSet<(&'a String, &'a String)> {
    let own = |one: &'a Outcome| one.warnings.iter().map(|warning| (&one.case, warning));
    outcomes.into_iter().flat_map(own).collect()
}

fn tensor(difference: &Difference, is_first_of_several: bool) -> Vec<String> {
    let step = difference.step.as_ref().map_or(String::new(), |step| {
        let layer = step.layer.as_ref().map(|path| format!(" in {path}")).unwrap_or_default();
        let rank = if is_first_of_several { ": the first to diverge" } else { "" };
        format!(" (step {}, {}{layer}{rank})", step.number, step.op)
    });
    let details = difference.elements.iter().flat_map(elements);
    let details = details.chain(difference.hints.iter().map(|hint| format!("hint: {hint}")));
    [format!("{}{step} {}", difference.output, difference.message)]
        .into_iter()
        .chain(details.map(|line| format!("  {line}")))
        .collect()
}

fn elements(elements: &Elements) -> Vec<String> {
    let worst = &elements.worst;
    let truth = worst.truth.as_ref().map(|truth| format!(", in f64 {truth}")).unwrap_or_default();
    let mut lines = vec![format!(
        "worst at {:?}: current {}, golden {}{truth}",
        worst.index, worst.current, worst.golden
    )];
    if worst.error.is_finite() && worst.error > 0.0 {
        let sizes = [(Some(worst.error), ""), (worst.ulps, " ULP"), (worst.budgets, " budgets")];
        let sizes: Vec<_> = sizes
            .into_iter()
            .filter_map(|(size, unit)| Some(format!("{}{unit}", rough(size?))))
            .collect();
        lines.push(format!("off by {}", sizes.join(" = ")));
    }
    let indices: Vec<_> = elements.first_bad.iter().map(|index| format!("{index:?}")).collect();
    let more = if elements.bad > indices.len() { " ..." } else { "" };
    lines.extend((!indices.is_empty()).then(|| format!("first bad: {}{more}", indices.join(" "))));
    lines.push(format!("tolerance: {}", elements.tolerance));
    let passing = [("rtol", elements.passing_rtol), ("atol", elements.passing_atol)]
        .into_iter()
        .filter(|(_, value)| value.is_finite());
    let passing: Vec<_> = passing.map(|(name, value)| format!("{name} {value:e}")).collect();
    lines.push(if passing.is_empty() {
        "no rtol or atol would pass".into()
    } else {
        format!("would pass with {}", passing.join(", or with "))
    });
    lines
}
