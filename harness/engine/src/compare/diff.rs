//! Where two files of lines differ, and the diff that shows it.

use std::collections::VecDeque;
use std::time::Duration;

use similar::TextDiff;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::text::{clipped, counted};
use twinsor_judge::Scaled;

use super::tokens::{Line, Lines, Location, Test, Token};

/// How much of a diff is kept, how many tokens of a long line on either side of its first
/// difference, and how long the search for the shortest diff may take.
const DIFF_LINES: usize = 40;
const DIFF_WIDTH: usize = 200;
const DIFF_TOKENS: usize = 12;
const DIFF_TIME: Duration = Duration::from_secs(2);

const CONTEXT: usize = 2;

/// The diff is made of the lines from the first difference on, up to this many tokens.
const KEPT_TOKENS: usize = 100_000;

/// What is remembered of one side.
#[derive(Default)]
struct Kept {
    lines: VecDeque<Line>,
    /// The parts of lines before those, and all of the file's.
    skipped: usize,
    parts: usize,
    /// The file's whole lines.
    count: usize,
}

/// The next line of each side, until both have ended.
pub fn in_step<'a>(
    [mut golden, mut current]: [Lines<'a>; 2],
) -> impl Iterator<Item = Result<[Option<Line>; 2], String>> {
    std::iter::from_fn(move || match (golden.next().transpose(), current.next().transpose()) {
        (Ok(None), Ok(None)) => None,
        (golden, current) => Some(golden.and_then(|golden| Ok([golden, current?]))),
    })
}

pub fn are_same(pair: &[Option<Line>; 2], test: &Test) -> bool {
    matches!(pair, [Some(golden), Some(current)] if golden.matches(current, test))
}

pub fn differences(sides: [Lines; 2], test: &Test) -> Result<Option<Outcome>, String> {
    let mut kept = [Kept::default(), Kept::default()];
    let (mut bad, mut is_counted, mut tokens, mut first) = (0, false, 0, 0);
    for pair in in_step(sides) {
        let pair = pair?;
        is_counted &= pair.iter().flatten().all(|line| line.is_rest);
        if !are_same(&pair, test) && !is_counted {
            first = if bad == 0 { kept[0].lines.len() } else { first };
            (bad, is_counted) = (bad + 1, true);
        }
        let has_room = tokens < KEPT_TOKENS;
        for (side, line) in kept.iter_mut().zip(pair) {
            let Some(line) = line else { continue };
            (side.parts, side.count) = (side.parts + 1, side.count + usize::from(!line.is_rest));
            tokens += if bad > 0 { 1 + line.tokens.len() } else { 0 };
            side.lines.extend(has_room.then_some(line));
            if bad == 0 && side.lines.len() > CONTEXT {
                side.lines.pop_front();
                side.skipped += 1;
            }
        }
    }
    if bad == 0 {
        return Ok(None);
    }
    let [golden, current] = &kept;
    let [right, found] = [golden, current].map(|side| side.lines.get(first));
    let place = right.or(found).map(Line::place).unwrap_or_default();
    let mut message = match golden.count == current.count {
        true => format!("differs in {bad} of {}, first at {place}", counted(golden.count, "line")),
        false => format!(
            "has {} where the golden has {}, and first differs at {place}",
            counted(current.count, "line"),
            golden.count
        ),
    };
    let mut pairs = right.zip(found).into_iter().flat_map(|(a, b)| a.tokens.iter().zip(&b.tokens));
    if let Some((Token::Number(a), Token::Number(b))) = pairs.find(|(a, b)| !a.matches(b, test)) {
        let (tolerance, is_scaled) = test;
        message += &format!(
            ": current {}, golden {}\ntolerance: {}",
            clipped(&b.text, 40),
            clipped(&a.text, 40),
            if *is_scaled { Scaled::describe(tolerance) } else { tolerance.describe(false) }
        );
    }
    Ok(Some(Outcome { diff: diff(kept, test), ..Outcome::new(Verdict::Different, message) }))
}

fn diff(kept: [Kept; 2], test: &Test) -> String {
    let (skipped, parts) = (kept[0].skipped, kept.each_ref().map(|side| side.parts));
    let is_cut = kept.iter().any(|side| side.skipped + side.lines.len() < side.parts);
    let [mut golden, mut current] = kept.map(|side| Vec::from(side.lines));
    // What the longer side has gained pushes as much of the shorter out of what was kept.
    let shorter = if parts[0] < parts[1] { &mut golden } else { &mut current };
    let shift = parts[0].abs_diff(parts[1]);
    if is_cut && shift < shorter.len() / 2 {
        shorter.truncate(shorter.len() - shift);
    }
    // Lines that match are given the golden's text, so that the diff shows only those that do not.
    let shown = |at: usize| {
        let own = [Some(at), (at + parts[0]).checked_sub(parts[1])].into_iter().flatten();
        let same =
            own.filter_map(|own| golden.get(own)).find(|own| own.matches(&current[at], test));
        same.unwrap_or(&current[at]).text.as_str()
    };
    let new: Vec<_> = (0..current.len()).map(shown).collect();
    let old: Vec<_> = golden.iter().map(|line| line.text.as_str()).collect();
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let range = |side: &[Line], start: usize, end: usize| {
        let number = match side.get(start).map(|line| line.location) {
            Some(Location::Line(number)) => number,
            _ => skipped + start + usize::from(start < end),
        };
        if end - start == 1 { number.to_string() } else { format!("{number},{}", end - start) }
    };
    let mut lines = vec!["--- golden".to_string(), "+++ current".into()];
    for hunk in diff.grouped_ops(CONTEXT) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        let old = range(&golden, first.old_range().start, last.old_range().end);
        let new = range(&current, first.new_range().start, last.new_range().end);
        lines.push(format!("@@ -{old} +{new} @@"));
        let changes = hunk.iter().flat_map(|op| diff.iter_changes(op));
        lines.extend(changes.map(|change| format!("{}{}", change.tag(), change.value())));
    }
    let mut shown =
        excerpts(&Vec::from_iter(lines.iter().map(String::as_str)), &golden, &current, test);
    shown.extend((is_cut || lines.len() > DIFF_LINES).then(|| "...".into()));
    shown.join("\n")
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
