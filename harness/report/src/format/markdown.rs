//! `reports/report.md`. All that comes from a case or a runner stands in a code span or block, where
//! it can make no link, mention or markup.

use twinsor_core::outcome::Verdict;
use twinsor_core::text::{aligned, clipped, counted, one_line, visible};

use super::failure::{self, account};
use crate::analysis::Analysis;
use crate::analysis::findings::Finding;
use crate::analysis::settings::OFFER;
use crate::phrases::on_runner;
use crate::record::details::Detail;
use crate::record::listing::Listing;
use crate::record::preview::TensorPreview;
use crate::record::summary::{Change, RunnerInfo};
use crate::record::totals::Totals;

/// In bytes, so in characters too, however those are counted. A comment on GitHub holds 65,536.
const LIMIT: usize = 59_000;
/// Kept free for the last lines, which say what is left out.
const RESERVE: usize = 2000;

/// How many findings are shown open, how many at all, and how many more are listed.
const OPEN: usize = 5;
const SHOWN: usize = 20;
const LISTED: usize = 100;
/// Of a list of cases, reasons or runners.
const ITEMS: usize = 20;
/// Of a block of text.
const LINES: usize = 24;
const WIDTH: usize = 200;

#[derive(Default)]
struct Page {
    text: String,
    left_out: Vec<String>,
}

impl Page {
    /// Adds `part` if the page then stays within `limit`.
    fn add_within(&mut self, limit: usize, part: &str) -> bool {
        let fits = self.text.len() + part.len() <= limit;
        self.text += if fits { part } else { "" };
        fits
    }

    fn add(&mut self, name: &str, part: &str) {
        if !self.add_within(LIMIT - RESERVE, part) {
            self.left_out.push(name.into());
        }
    }
}

pub fn render(analysis: &Analysis) -> String {
    let mut page = Page::default();
    let sign = if analysis.conclusion.passes() { '✅' } else { '❌' };
    page.text = format!("### {sign} {}\n\n", analysis.totals);
    page.add("the table of runners", &runners(analysis));
    page.text += &format!("Twinsor: {}.", analysis.status(code));
    page.text.extend(analysis.changes().map(|changes| format!(" Since the baseline: {changes}.")));
    page.text += "\n\n";
    findings(analysis, &mut page);
    for offered in &analysis.summary.settings {
        let lines: Vec<_> = offered.lines.iter().map(|line| one_line(line)).collect();
        let title = OFFER[..1].to_uppercase() + &OFFER[1..];
        page.add("the settings", &format!("{title}:\n\n{}", fenced("toml", &lines.join("\n"))));
    }
    caveats(analysis, &mut page);
    changes(analysis, &mut page);
    warnings(analysis, &mut page);

    if !page.left_out.is_empty() {
        page.text +=
            &format!("Left out: {}. `report.html` has every result.\n\n", page.left_out.join("; "));
    }
    let facts = analysis
        .provenance()
        .into_iter()
        .map(|(name, value)| format!("{name} {}", code(&clipped(&value, 80))));
    page.text + &format!("<sub>{}</sub>\n", facts.collect::<Vec<_>>().join(" · "))
}

fn runners(analysis: &Analysis) -> String {
    let row = |(runner, totals): (&RunnerInfo, Totals)| {
        let name = cell(&code(&runner.name));
        if let Some(reason) = &runner.unavailable {
            return format!("| {name} | unavailable | | | | {} |\n", cell(&code(reason)));
        }
        let declined = totals.count(Verdict::Unsupported) + totals.count(Verdict::Partial);
        let failed = if totals.failed > 0 { format!("**{}**", totals.failed) } else { "0".into() };
        let (known, about) = (totals.count(Verdict::Known), cell(&code(&runner.about())));
        format!(
            "| {name} | {}/{} | {failed} | {declined} | {known} | {about} |\n",
            totals.identical(),
            totals.due()
        )
    };
    match analysis.runners().map(row).collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!(
            "| runner | identical | failed | declined | known | about |\n|---|--:|--:|--:|--:|---|\n{rows}\n"
        ),
    }
}

fn findings(analysis: &Analysis, page: &mut Page) {
    let numbered = || analysis.findings.iter().enumerate();
    // The lists that follow need room too.
    let show =
        |&(at, one): &(usize, _)| page.add_within(LIMIT * 2 / 3, &finding(analysis, at, one));
    let shown = numbered().take(SHOWN).take_while(show).count();

    let mut head =
        "#### More findings\n\n| | severity | finding | fails | example |\n|--:|---|---|--:|---|\n";
    let list = |&(at, one): &(usize, &Finding)| {
        let (title, extent) = (cell(&title(one)), analysis.extent(one));
        let example = cell(&code(&analysis.summary.results[one.example].case));
        let severity = one.severity.name();
        let row = format!("{head}| {} | {severity} | {title} | {extent} | {example} |\n", at + 1);
        head = "";
        page.add_within(LIMIT * 5 / 6, &row)
    };
    let listed = numbered().skip(shown).take(LISTED).take_while(list).count();
    page.text += if listed > 0 { "\n" } else { "" };

    let (named, unnamed) = analysis.findings.split_at(shown + listed);
    let failures =
        |findings: &[Finding]| findings.iter().map(|one| one.members.len()).sum::<usize>();
    if let alike @ 1.. = failures(named) - named.len() {
        page.left_out.push(format!("{} like those above", counted(alike, "failure")));
    }
    if listed > 0 {
        page.left_out.push(format!("the diffs of {}", counted(listed, "listed finding")));
    }
    if !unnamed.is_empty() {
        let more = counted(unnamed.len(), "more finding");
        page.left_out.push(format!("{more} with {}", counted(failures(unnamed), "failure")));
    }
}

fn title(finding: &Finding) -> String {
    let title = finding.title(|part| code(&clipped(part, 60)));
    if finding.is_new { format!("New: {title}") } else { title }
}

fn finding(analysis: &Analysis, at: usize, finding: &Finding) -> String {
    let example = &analysis.summary.results[finding.example];
    let which = match finding.members.len() {
        1 => ":",
        _ if example.runner.is_empty() || finding.runner.is_empty() => ". One is",
        _ => ". The clearest is",
    };
    let (extent, case) = (analysis.extent(finding), code(&example.case));
    let mut text = format!("#### {}. {}\n\n", at + 1, title(finding));
    text += &format!("Severity: **{}**. In {extent}{which} {case}", finding.severity.name());
    text.extend((!example.source.is_empty()).then(|| format!(" at {}", code(&example.source))));
    let is_new =
        |hint: &&String| example.telling().is_some_and(|first| !first.hints.contains(hint));
    if let Some(hint) = finding.hint.as_ref().filter(is_new) {
        text += &format!(". Most have the hint {}", code(hint));
    }
    text += ".\n\n";

    let nothing = Detail::default();
    let detail = analysis.record.details.failures.get(&finding.example).unwrap_or(&nothing);
    let mut body = block("python", &detail.listing.as_ref().map(program).unwrap_or_default());
    let mut brief = example.outcome.clone();
    let diff: Vec<_> = std::mem::take(&mut brief.diff).lines().map(String::from).collect();
    if brief.differences.len() > 1 {
        // They mostly follow from the first.
        let rest: Vec<_> = brief.differences.drain(1..).map(|one| one.output).collect();
        brief.diff = format!("also wrong: {}", rest.join(", "));
    }
    body += &block("text", &account(&brief));
    body += &block("diff", &detail.preview.as_ref().map_or(diff, numbers));
    // A command that was cut would do something else.
    if !example.rerun.is_empty() && example.rerun.len() < 10 * WIDTH {
        body += &fenced("sh", &format!("twinsor {}", example.rerun));
    }
    text + &if at < OPEN { body } else { folded("Example", &body) }
}

fn program(listing: &Listing) -> Vec<String> {
    let inputs = listing.inputs.iter().map(|[name, kind, _]| format!("# {name}: {kind}"));
    let part = (listing.steps.len() < listing.length)
        .then(|| format!("# from step {} of {}", listing.first, listing.length));
    let then = listing.then.as_ref().map(|text| format!("# {text}"));
    inputs.chain(part).chain(listing.steps.iter().cloned()).chain(then).collect()
}

/// The elements around the worst. GitHub colours the lines that start with a minus.
fn numbers(preview: &TensorPreview) -> Vec<String> {
    let head = [&format!("  {}", preview.output), "golden", "current"].map(String::from).to_vec();
    let rows = preview.worst_row().map(|(index, golden, current, mark)| {
        let sign = if ".-".contains(mark) { ' ' } else { '-' };
        vec![format!("{sign} {index:?}"), golden.into(), current.into()]
    });
    aligned(&[head].into_iter().chain(rows).collect::<Vec<_>>())
}

fn changes(analysis: &Analysis, page: &mut Page) {
    let Some(since) = &analysis.summary.baseline else { return };
    let item = |case: &str, runner: &str, how: String| {
        format!("{}{}: {how}", code(case), on_runner(&code(runner)))
    };
    for (name, change) in Change::ALL {
        let entries: Vec<_> =
            analysis.summary.results.iter().filter(|one| one.change == Some(change)).collect();
        let items = entries.iter().map(|entry| {
            let was = entry.was.map(|was| format!(", was {}", was.name())).unwrap_or_default();
            item(&entry.case, &entry.runner, format!("{}{was}", entry.verdict.name()))
        });
        page.add(&format!("what is {name}"), &list(&format!("{} {name}", entries.len()), items));
    }
    let items = since
        .removed
        .iter()
        .map(|one| item(&one.case, &one.runner, format!("was {}", one.was.name())));
    page.add("what is removed", &list(&format!("{} removed", since.removed.len()), items));
}

fn caveats(analysis: &Analysis, page: &mut Page) {
    for own in analysis.caveats.chunk_by(|a, b| a.kind == b.kind) {
        let title = own[0].kind.counted(own.iter().map(|one| one.count).sum());
        page.add(&title, &list(&title, own.iter().map(|one| one.line(code))));
    }
}

fn warnings(analysis: &Analysis, page: &mut Page) {
    let warnings = failure::warnings(analysis.summary.outcomes());
    let items = warnings.iter().map(|(case, warning)| format!("{}: {}", code(case), code(warning)));
    page.add("the warnings", &list(&counted(warnings.len(), "warning"), items));
}

fn list(title: &str, items: impl ExactSizeIterator<Item = String>) -> String {
    let more = (items.len() > ITEMS).then(|| format!("and {} more", items.len() - ITEMS));
    match items.take(ITEMS).chain(more).map(|item| format!("- {item}\n")).collect::<String>() {
        items if items.is_empty() => items,
        items => folded(title, &(items + "\n")),
    }
}

/// `title` must be our own words.
fn folded(title: &str, body: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{body}</details>\n\n")
}

/// More backticks than any run of them in `text`.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let text = clipped(&one_line(text), WIDTH);
    let (fence, pad) = (fence(&text, 1), if text.contains('`') { " " } else { "" });
    if text.is_empty() { text } else { format!("{fence}{pad}{text}{pad}{fence}") }
}

/// A bar ends a cell even inside a code span, and parsers differ on a backslash before an escaped one.
fn cell(markdown: &str) -> String {
    markdown.replace(r"\|", r"\ |").replace('|', r"\|")
}

fn block(language: &str, lines: &[String]) -> String {
    let all: Vec<_> = lines.iter().flat_map(|line| line.lines()).collect();
    let more =
        all.get(LINES).map(|_| format!("... and {}", counted(all.len() - LINES, "more line")));
    let kept: Vec<_> =
        all.iter().take(LINES).map(|line| clipped(line, WIDTH)).chain(more).collect();
    if kept.is_empty() { String::new() } else { fenced(language, &kept.join("\n")) }
}

fn fenced(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}{language}\n{}\n{fence}\n\n", visible(text))
}
