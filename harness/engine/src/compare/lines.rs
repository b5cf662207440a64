//! Compares text line by line. Numbers are compared as numbers, and spacing is not compared.

use std::time::Duration;

use similar::TextDiff;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::text::{clipped, counted};
use twinsor_judge::Scaled;

use super::tensors::FILE;
use super::tokens::{Line, Test, Token, numbers};
use super::{AdapterSettings, Compared, FileResult, Side, ellipsis, series};

/// How much of a diff is kept, how many tokens of a long line on either side of its first
/// difference, and how long the search for the shortest diff may take.
const DIFF_LINES: usize = 40;
const DIFF_WIDTH: usize = 200;
const DIFF_TOKENS: usize = 12;
const DIFF_TIME: Duration = Duration::from_secs(2);

pub(super) fn compare(
    golden: &Side,
    current: &Side,
    settings: &AdapterSettings,
    parse: fn(&str) -> Result<Vec<Line>, String>,
) -> Compared {
    let read = |side: &Side| {
        twinsor_table::decode(&side.bytes)
            .and_then(|text| parse(&text))
            .map_err(|cause| side.unreadable(cause))
    };
    let (mut golden, mut current) = (read(golden)?, read(current)?);
    series::measure(&mut golden);
    series::measure(&mut current);
    let test @ (tolerance, is_scaled) = &settings.without_budget(None);
    let mut outcome = differences(&golden, &current, test).unwrap_or_else(|| {
        ellipsis::find(&golden).map_or_else(Outcome::default, |at| {
            let message = format!(
                "{} leaves elements out with `...`, so they are not compared\n\
                 save the array with np.save, or print all of it",
                golden[at].place(at)
            );
            Outcome::new(Verdict::Inconclusive, message)
        })
    });
    outcome.judged_by(tolerance);
    if !is_scaled {
        let all: Vec<_> = golden.iter_mut().flat_map(|line| numbers(&mut line.tokens)).collect();
        let hidden = all.iter().filter(|number| number.hides_zero(tolerance)).count();
        outcome.unchecked.extend(twinsor_judge::near_zero(FILE, hidden, all.len()));
    }
    Ok(FileResult { is_empty: golden.is_empty(), ..outcome.into() })
}

fn differences(golden: &[Line], current: &[Line], test: &Test) -> Option<Outcome> {
    let is_same = |at: usize, other: usize| {
        golden.get(at).zip(current.get(other)).is_some_and(|(a, b)| a.matches(b, test))
    };
    let bad: Vec<_> = (0..golden.len().max(current.len())).filter(|&at| !is_same(at, at)).collect();
    let first = *bad.first()?;

    // Lines that match are given the golden's text, so that the diff shows only those that do not.
    let from_end = |at: usize| (at + golden.len()).checked_sub(current.len());
    let shown = |at: usize| {
        [Some(at), from_end(at)]
            .into_iter()
            .flatten()
            .find(|&own| is_same(own, at))
            .map_or(&current[at], |own| &golden[own])
    };
    let new: Vec<_> = (0..current.len()).map(|at| shown(at).text.as_str()).collect();
    let old: Vec<_> = golden.iter().map(|line| line.text.as_str()).collect();
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let diff = diff.unified_diff().context_radius(2).header("golden", "current").to_string();
    let mut lines = excerpts(&Vec::from_iter(diff.lines()), golden, current, test);
    lines.extend(diff.lines().nth(DIFF_LINES).map(|_| "...".into()));

    let place = golden.get(first).or(current.get(first))?.place(first);
    let mut message = match golden.len() == current.len() {
        true => format!(
            "differs in {} of {}, first at {place}",
            bad.len(),
            counted(golden.len(), "line")
        ),
        false => format!(
            "has {} where the golden has {}, and first differs at {place}",
            counted(current.len(), "line"),
            golden.len()
        ),
    };
    let pairs = golden
        .get(first)
        .zip(current.get(first))
        .into_iter()
        .flat_map(|(a, b)| a.tokens.iter().zip(&b.tokens));
    if let Some((Token::Number(a), Token::Number(b))) =
        pairs.into_iter().find(|(a, b)| !a.matches(b, test))
    {
        let (tolerance, is_scaled) = test;
        message += &format!(
            ": current {}, golden {}\ntolerance: {}",
            clipped(&b.text, 40),
            clipped(&a.text, 40),
            if *is_scaled { Scaled::describe(tolerance) } else { tolerance.describe(false) }
        );
    }
    Some(Outcome { diff: lines.join("\n"), ..Outcome::new(Verdict::Different, message) })
}

/// The first lines of a unified diff. Of one that is too long, the part where it differs.
fn excerpts(diff: &[&str], golden: &[Line], current: &[Line], test: &Test) -> Vec<String> {
    fn find<'a>(lines: &'a [Line], marked: &str) -> Option<&'a Line> {
        lines.iter().find(|line| line.text == marked[1..])
    }
    // The removed lines of a change are paired in order with the added ones that follow.
    let around_difference = |at: usize| {
        let run = |from: usize| diff[from..].iter().take_while(|own| own.starts_with('-')).count();
        let before = diff[..at].iter().rev().take_while(|own| own.starts_with(['-', '+'])).count();
        let removed = run(at - before);
        let is_removed = before < removed;
        let (old, new) = if is_removed { (at, at + removed) } else { (at - removed, at) };
        diff.get(new).filter(|new| diff[old].starts_with('-') && new.starts_with('+'))?;
        let (old, new) = (find(golden, diff[old])?, find(current, diff[new])?);
        let same = old.tokens.iter().zip(&new.tokens).take_while(|(a, b)| a.matches(b, test));
        Some(window(if is_removed { old } else { new }, same.count()))
    };
    let excerpt = |(at, line): (usize, &&str)| {
        let is_cut = line.starts_with(['-', '+']) && line.chars().count() > DIFF_WIDTH;
        let own = is_cut.then(|| around_difference(at)).flatten();
        own.map_or_else(|| clipped(line, DIFF_WIDTH), |own| format!("{}{own}", &line[..1]))
    };
    diff.iter().enumerate().take(DIFF_LINES).map(excerpt).collect()
}

/// The text around the token `at`.
fn window(line: &Line, at: usize) -> String {
    let [lead, own, end] = [at.saturating_sub(DIFF_TOKENS), at, at + 1 + DIFF_TOKENS]
        .map(|count| line.end_of_tokens(count));
    let near = line.text[lead..own].char_indices().nth_back(DIFF_WIDTH / 2);
    let start = lead + near.map_or(0, |(at, _)| at);
    let mark = |is_cut: bool| if is_cut { "..." } else { "" };
    let text = clipped(&line.text[start..end], DIFF_WIDTH);
    format!("{}{text} {}", mark(start > 0), mark(end < line.text.len())).trim_end().into()
}
