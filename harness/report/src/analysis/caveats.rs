//! What a run loosened or left out, which every report says even if nothing failed.

use std::cmp::Reverse;

use indexmap::IndexMap;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::text::{clipped, counted, one_line};
use twinsor_core::tolerance::CONFIG;

use crate::phrases::{abridged, on_runner};
use crate::record::summary::Summary;

/// The source that an override names if it was given as a flag.
pub const COMMAND_LINE: &str = "the command line";

/// How many files of a pattern are named, and the characters of a reason.
const NAMED: usize = 5;
const WIDTH: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Override,
    Convention,
    Ignored,
    Soft,
    Unchecked,
    Inconclusive,
    Declined,
    Known,
}

pub struct Caveat {
    pub kind: Kind,
    /// Of results, files or elements.
    pub count: usize,
    /// Empty if it is not one runner's doing.
    pub runner: String,
    /// A reason, a tolerance or a pattern, with its source.
    pub text: String,
}

impl Kind {
    pub fn name(self) -> &'static str {
        [
            "override",
            "convention",
            "ignored",
            "soft",
            "unchecked",
            "inconclusive",
            "declined",
            "known",
        ][self as usize]
    }

    /// Such as "3 files ignored".
    pub fn counted(self, count: usize) -> String {
        match self {
            Self::Override => format!("{} judged by an override", counted(count, "result")),
            Self::Convention => format!("{} by a convention", counted(count, "result")),
            Self::Ignored | Self::Soft => format!("{} {}", counted(count, "file"), self.name()),
            Self::Unchecked => format!("{} unchecked", counted(count, "element")),
            _ => format!("{count} {}", self.name()),
        }
    }
}

impl Caveat {
    /// `quote` is applied to each part that comes from a user or a runner.
    pub fn line(&self, quote: impl Fn(&str) -> String) -> String {
        let (what, whose) = (self.kind.counted(self.count), on_runner(&quote(&self.runner)));
        format!("{what}{whose}: {}", quote(&self.text))
    }
}

/// Those of `outcomes`, by kind and with the largest first.
pub fn of_results<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Vec<Caveat> {
    let mut counts = IndexMap::<(Kind, &str, &str), usize>::new();
    for outcome in outcomes {
        let mut add = |key, count| *counts.entry(key).or_default() += count;
        outcome.overrides.iter().for_each(|text| add((Kind::Override, "", text), 1));
        for (reason, count) in outcome.unchecked.iter().flat_map(|output| &output.reasons) {
            add((Kind::Unchecked, "", reason), *count);
        }
        for name in outcome.conventions.iter().filter(|_| !outcome.failed) {
            add((Kind::Convention, &outcome.runner, name), 1);
        }
        let reason = outcome.listed.as_ref().unwrap_or(&outcome.message);
        match outcome.verdict {
            _ if outcome.failed => {}
            Verdict::Inconclusive => add((Kind::Inconclusive, "", reason), 1),
            Verdict::Known if outcome.differences.is_empty() && !outcome.conventions.is_empty() => {
            }
            Verdict::Known => add((Kind::Known, &outcome.runner, reason), 1),
            verdict if verdict.is_declined() => add((Kind::Declined, &outcome.runner, reason), 1),
            _ => {}
        }
    }
    let caveat = |((kind, runner, text), count): ((Kind, &str, &str), _)| Caveat {
        kind,
        count,
        runner: runner.into(),
        text: clipped(&one_line(text), WIDTH),
    };
    let mut caveats: Vec<_> = counts.into_iter().map(caveat).collect();
    // The many overrides of single cases must not crowd out one that holds for the whole project.
    let is_local = |one: &Caveat| {
        one.kind == Kind::Override && !one.text.contains(COMMAND_LINE) && !one.text.contains(CONFIG)
    };
    caveats.sort_by_key(|one| (one.kind, is_local(one), Reverse(one.count)));
    caveats
}

/// The patterns of a comparison.
pub fn of_patterns(summary: &Summary) -> impl Iterator<Item = Caveat> {
    let lists = [(Kind::Ignored, &summary.ignored), (Kind::Soft, &summary.soft)];
    lists.into_iter().flat_map(|(kind, patterns)| {
        patterns.iter().map(move |matched| {
            let mut text = format!("{}, set by {}", matched.pattern, matched.source);
            if !matched.files.is_empty() {
                text += &format!(" ({})", abridged(&matched.files, NAMED));
            }
            let (count, runner) = (matched.files.len(), String::new());
            Caveat { kind, count, runner, text: one_line(&text) }
        })
    })
}

/// Plain lines: the first `limit` of each kind and runner, and one for the rest.
pub fn lines(caveats: &[Caveat], limit: usize) -> Vec<String> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for caveat in caveats {
        groups.entry((caveat.kind, &caveat.runner)).or_default().push(caveat);
    }
    let mut lines = Vec::new();
    for ((kind, runner), group) in groups {
        let (shown, rest) = group.split_at(if kind == Kind::Convention {
            group.len()
        } else {
            limit.min(group.len())
        });
        let rest = (!rest.is_empty()).then(|| Caveat {
            kind,
            count: rest.iter().map(|one| one.count).sum(),
            runner: runner.clone(),
            text: format!("{} more, which the JSON has", rest.len()),
        });
        lines.extend(shown.iter().copied().chain(&rest).map(|one| one.line(one_line)));
    }
    lines
}
