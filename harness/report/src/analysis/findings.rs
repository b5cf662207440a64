//! Failures grouped by their likely cause.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use twinsor_core::convention::Convention;
use twinsor_core::outcome::{Outcome, Severity, describe_cause};

use super::conditions::{self, Traits};
use crate::grouping::{DISAGREES, GroupKey, TRAINING, WRONG_GRADIENT, subjects};
use crate::phrases::on_runner;
use crate::record::run::RunRecord;

/// This many ops that fail in one peculiar way are taken to share a cause.
const SHARED: usize = 3;

/// How many ops a finding's title names.
const NAMED: usize = 3;

pub struct Finding {
    pub runner: String,
    pub severity: Severity,
    pub cause: Option<String>,
    /// Ops, or patterns of files; those with the most failures first.
    pub subjects: Vec<String>,
    pub label: &'static str,
    pub conditions: Vec<String>,
    /// Places in the summary's results.
    pub members: Vec<usize>,
    pub example: usize,
    /// The hint that at least half of them have.
    pub hint: Option<String>,
    /// How many like cases pass.
    pub passing: usize,
    /// Whether its failures are regressions from the baseline.
    pub is_new: bool,
}

/// A finding as `summary.json` has it.
#[derive(Serialize)]
pub struct StoredFinding {
    runner: String,
    title: String,
    severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    example: String,
    cases: Vec<String>,
}

impl Finding {
    pub fn stored(&self, record: &RunRecord) -> StoredFinding {
        let id = |at: &usize| record.summary.results[*at].case.clone();
        StoredFinding {
            runner: self.runner.clone(),
            title: self.title(str::to_owned),
            severity: self.severity,
            cause: self.cause.clone(),
            example: id(&self.example),
            cases: self.members.iter().map(id).collect(),
        }
    }

    /// `quote` is applied to each part that comes from a case or a runner.
    pub fn title(&self, quote: impl Fn(&str) -> String) -> String {
        let list = |items: &[String], with: &str| {
            items.iter().map(|item| quote(item)).collect::<Vec<_>>().join(with)
        };
        let mut title = match self.subjects.len() {
            count if count > NAMED + 1 => {
                format!("{} and {} more", list(&self.subjects[..NAMED], ", "), count - NAMED)
            }
            _ => list(&self.subjects, ", "),
        };
        let what = match self.cause.as_deref().map(|cause| (cause, describe_cause(cause))) {
            Some((cause, text)) if cause == text => quote(cause),
            Some((_, text)) => text.into(),
            None => self.label.into(),
        };
        title += &format!("{}: {what}", on_runner(&quote(&self.runner)));
        if !self.conditions.is_empty() {
            title += &format!(", only {}", list(&self.conditions, " and "));
        }
        title
    }
}

/// The regressions first, and then the most serious.
pub fn findings(record: &RunRecord) -> Vec<Finding> {
    let results = &record.summary.results;
    let mut groups = IndexMap::<_, Vec<usize>>::new();
    for (at, entry) in results.iter().enumerate().filter(|(_, entry)| entry.failed) {
        let is_new = record.summary.baseline.is_some() && entry.is_regression();
        groups.entry((GroupKey::of(entry), is_new)).or_default().push(at);
    }
    if groups.is_empty() {
        return Vec::new();
    }
    // Where a program does not say which op is at fault, one that fails so on its own is blamed.
    let alone: HashSet<_> = groups.keys().map(|(key, _)| key.clone()).collect();
    let (mut families, mut findings) = (IndexMap::<_, IndexMap<_, Vec<usize>>>::new(), Vec::new());
    for ((key, is_new), members) in groups {
        if key.cause.is_some() {
            findings.push(of_cause(record, key, members, is_new));
            continue;
        }
        let mut singles =
            key.suspects.iter().map(|op| GroupKey { suspects: vec![op.clone()], ..key.clone() });
        let GroupKey { runner, severity, suspects, label, gist, .. } =
            singles.find(|one| alone.contains(one)).unwrap_or(key);
        let family = families.entry((runner, severity, label, gist, is_new)).or_default();
        family.entry(suspects).or_default().extend(members);
    }
    let passing = Passing::new(record);
    for ((runner, severity, label, _, is_new), family) in families {
        let group = |(suspects, members)| Group { suspects, members };
        for mut joined in passing.join(&runner, label, family.into_iter().map(group).collect()) {
            joined.sort_by_key(|group| Reverse(group.members.len()));
            let suspects: IndexSet<_> =
                joined.iter().flat_map(|group| group.suspects.clone()).collect();
            let mut members: Vec<_> = joined.into_iter().flat_map(|group| group.members).collect();
            members.sort_unstable();
            let whole = Group { suspects: suspects.into_iter().collect(), members };
            let peers = passing.peers(&runner, label, &whole);
            let Group { suspects, members } = whole;
            findings.push(Finding {
                runner: runner.clone(),
                severity,
                cause: None,
                subjects: suspects,
                label,
                hint: common_hint(members.iter().map(|at| &results[*at].outcome)),
                passing: peers.len(),
                conditions: conditions::shared(&passing.traits(&members), passing.traits(&peers)),
                example: example(record, &members),
                members,
                is_new,
            });
        }
    }
    ranked(record, findings)
}

fn of_cause(record: &RunRecord, key: GroupKey, members: Vec<usize>, is_new: bool) -> Finding {
    let mut ops = IndexMap::<_, usize>::new();
    for outcome in members.iter().map(|at| &record.summary.results[*at].outcome) {
        let declared = outcome.declarations.first().and_then(|own| own.op.clone());
        for op in declared.map_or_else(|| GroupKey::by_symptom(outcome).suspects, |op| vec![op]) {
            *ops.entry(op).or_default() += 1;
        }
    }
    ops.sort_by_key(|_, count| Reverse(*count));
    Finding {
        runner: key.runner,
        severity: key.severity,
        cause: key.cause,
        subjects: ops.into_keys().collect(),
        label: key.label,
        conditions: Vec::new(),
        example: example(record, &members),
        members,
        hint: None,
        passing: 0,
        is_new,
    }
}

fn example(RunRecord { summary, details }: &RunRecord, members: &[usize]) -> usize {
    let rank =
        |at: &usize| (!details.failures.contains_key(at), details.rank(&summary.results[*at]));
    members.iter().copied().min_by_key(rank).unwrap_or_default()
}

/// Within a severity: a wrong number before a refusal, plain calls before chains, and errors of over
/// 1% before slighter ones. Further findings in ops that have one already may well be the same
/// bug, so they wait.
fn ranked(record: &RunRecord, mut findings: Vec<Finding>) -> Vec<Finding> {
    let is_vague = |one: &Finding| match one.severity {
        Severity::Imprecise => one.cause.as_deref() != Some(Convention::F32Accuracy.name()),
        _ => one.label == DISAGREES || one.runner.is_empty(),
    };
    let is_chain = |one: &Finding| record.summary.results[one.example].ops.len() > 1;
    let is_slight = |one: &Finding| {
        let digits = |at: &usize| record.details.rank(&record.summary.results[*at]).2;
        one.severity == Severity::Wrong && one.members.iter().all(|at| digits(at) > 1)
    };
    findings.sort_by_key(|one| {
        (
            !one.is_new,
            one.severity,
            is_vague(one),
            is_chain(one),
            is_slight(one),
            Reverse(one.members.len()),
            one.example,
        )
    });
    let mut seen = HashSet::new();
    let mut is_repeat = |one: &Finding| {
        let ops = one.subjects.iter().map(|op| seen.insert((one.runner.clone(), op.clone())));
        ops.filter(|is_new| *is_new).count() == 0 && one.severity.is_bug()
    };
    let mut marked: Vec<_> = findings.into_iter().map(|one| (is_repeat(&one), one)).collect();
    marked.sort_by_key(|(is_repeat, one)| (!one.is_new, one.severity, *is_repeat));
    marked.into_iter().map(|(_, one)| one).collect()
}

fn common_hint<'a>(failures: impl ExactSizeIterator<Item = &'a Outcome>) -> Option<String> {
    let (all, mut counts) = (failures.len(), IndexMap::<_, usize>::new());
    for hint in failures.filter_map(Outcome::telling).flat_map(|first| &first.hints) {
        *counts.entry(hint).or_default() += 1;
    }
    let (hint, count) = counts.into_iter().min_by_key(|(_, count)| Reverse(*count))?;
    (2 * count >= all).then(|| hint.clone())
}

struct Group {
    suspects: Vec<String>,
    members: Vec<usize>,
}

/// The passing results, against which failures stand out.
struct Passing<'a> {
    record: &'a RunRecord,
    /// By runner and subject.
    places: HashMap<(&'a str, String), Vec<usize>>,
}

impl<'a> Passing<'a> {
    fn new(record: &'a RunRecord) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        let outcomes = record.summary.outcomes().enumerate();
        for (at, outcome) in outcomes.filter(|(_, one)| one.verdict.is_identical() && !one.failed) {
            let facts = record.details.cases.get(&outcome.case);
            let trains = facts.is_some_and(|facts| facts.optimizer.is_some());
            for subject in subjects(outcome).into_iter().chain(trains.then(|| TRAINING.into())) {
                places.entry((outcome.runner.as_str(), subject)).or_default().push(at);
            }
        }
        Self { record, places }
    }

    fn traits(&self, places: &[usize]) -> Vec<Traits<'a>> {
        let ids = places.iter().map(|&at| &self.record.summary.results[at].case);
        ids.map(|id| Traits::new(id, self.record.details.cases.get(id))).collect()
    }

    /// The passing results that could have failed as `group` does.
    fn peers(&self, runner: &str, label: &str, group: &Group) -> Vec<usize> {
        let facts =
            |at: usize| self.record.details.cases.get(&self.record.summary.results[at].case);
        let raises = |at: usize| facts(at).is_some_and(|facts| facts.raises);
        let kinds: HashSet<_> = group.members.iter().map(|&at| raises(at)).collect();
        let is_alike = |at: &usize| {
            kinds.contains(&raises(*at))
                && (label != WRONG_GRADIENT
                    || facts(*at).is_none_or(|facts| facts.grad || facts.optimizer.is_some()))
        };
        let lists = group.suspects.iter().filter_map(|op| self.places.get(&(runner, op.clone())));
        let all: BTreeSet<_> = lists.flatten().copied().filter(is_alike).collect();
        all.into_iter().collect()
    }

    /// Joins the groups of several ops that have a cause in common.
    fn join(&self, runner: &str, label: &'a str, groups: Vec<Group>) -> Vec<Vec<Group>> {
        let with_causes = |group: Group| (self.causes(runner, label, &group), group);
        let (mut left, mut joined): (Vec<_>, _) =
            (groups.into_iter().map(with_causes).collect(), Vec::new());
        loop {
            let mut counts = IndexMap::<&str, usize>::new();
            left.iter()
                .flat_map(|(causes, _)| causes)
                .for_each(|cause| *counts.entry(*cause).or_default() += 1);
            let best = counts.into_iter().min_by_key(|(_, counts)| Reverse(*counts));
            let Some((cause, _)) = best.filter(|(_, counts)| *counts >= SHARED) else { break };
            let taken = left.extract_if(.., |(causes, _)| causes.contains(&cause));
            joined.push(taken.map(|(_, group)| group).collect());
        }
        let mut kin = IndexMap::<_, Vec<_>>::new();
        for (_, group) in left {
            kin.entry(self.kinship(&group)).or_default().push(group);
        }
        joined.extend(kin.into_values());
        joined
    }

    /// Ops that differ only in their rank, or as `amin` from `amax`, most often share a kernel. They
    /// have one bug if they fail the same cases in the same way.
    fn kinship(&self, group: &Group) -> (Vec<String>, BTreeSet<(&'a str, Option<&'a String>)>) {
        let kind = |op: &String| op.replace("min", "max").replace("2d", "1d").replace("3d", "1d");
        let symptom = |at: &usize| {
            let outcome = &self.record.summary.results[*at].outcome;
            let case = outcome.case.rsplit_once('/').map_or("", |(case, _)| case);
            (case, outcome.telling().and_then(|own| own.hints.first()))
        };
        (group.suspects.iter().map(kind).collect(), group.members.iter().map(symptom).collect())
    }

    /// What all the failures of `group` share, that those of another op might too.
    fn causes(&self, runner: &str, label: &'a str, group: &Group) -> Vec<&'a str> {
        let results = &self.record.summary.results;
        let hint = |at: &usize| Some(results[*at].telling()?.hints.first()?.as_str());
        if group.members.iter().all(|at| results[*at].differences.is_empty()) {
            // They share their message.
            return vec![label];
        }
        let failing: Vec<_> = self.traits(&group.members).iter().map(Traits::causes).collect();
        let peers = self.traits(&self.peers(runner, label, group));
        let mut causes = failing.first().cloned().unwrap_or_default();
        causes.retain(|cause| {
            failing.iter().all(|own| own.contains(cause))
                && peers.iter().any(|peer| !peer.causes().contains(cause))
        });
        let first = group.members.first().and_then(hint);
        causes.extend(first.filter(|_| group.members.iter().all(|at| hint(at) == first)));
        causes
    }
}
