//! Entries for what a runner declines. Each is as wide as it can be without selecting a case that
//! the runner answers, so that any new decline still fails.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use toml_edit::{Table, value};
use twinsor_core::case::Case;
use twinsor_core::convention::Convention;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::text::matches;
use twinsor_judge::{Selector, lacks_only_gradients};
use twinsor_report::symptom::gist;

use super::edit::table;
use super::update::Observed;

/// Fewer cases are listed by id, which says more.
pub const MANY: usize = 5;

/// For the cases `left`, which all have `verdict`. `seen` is every case of the project: a part says
/// nothing about a whole dtype, op or folder.
pub fn entries(verdict: Verdict, mut left: Vec<Observed>, seen: Option<&[Observed]>) -> Vec<Table> {
    let Some(seen) = seen else { return by_id(&left, |case| case.id.clone()) };
    let is_answered = |own: &&Observed| ![verdict, Verdict::Unsupported].contains(&own.1.verdict);
    let answered: Vec<_> = seen.iter().filter(is_answered).map(|(case, _)| *case).collect();
    let mut tables = Vec::from_iter(without_gradients(&mut left, &answered));
    let dtypes = |case: &Case| Selector::dtypes_of(case).map(|own| own.to_string()).collect();
    let ops = |case: &Case| case.ops().into_iter().map(String::from).collect();
    tables.extend(by_name("dtype", &mut left, &answered, dtypes));
    tables.extend(by_name("op", &mut left, &answered, ops));
    for dtype in BTreeSet::from_iter(left.iter().flat_map(|(case, _)| dtypes(case))) {
        let has_it = |case: &Case| dtypes(case).contains(&dtype);
        let (mut own, rest): (Vec<_>, _) = left.iter().partition(|(case, _)| has_it(case));
        let (before, peers) =
            (own.len(), Vec::from_iter(answered.iter().copied().filter(|case| has_it(case))));
        if let Some(mut table) =
            by_name("op", &mut own, &peers, ops).filter(|_| before - own.len() >= MANY)
        {
            table["dtype"] = value(&dtype);
            tables.push(table);
            left = [own, rest].concat();
        }
    }
    let answered = BTreeSet::from_iter(answered.iter().map(|case| case.id.as_str()));
    let patterns = patterns(&left, &answered);
    tables.extend(by_id(&left, |case| patterns[case.id.as_str()].clone()));
    tables
}

/// For the ops of which no case has all its gradients.
fn without_gradients(left: &mut Vec<Observed>, answered: &[&Case]) -> Option<Table> {
    let with_gradients = answered.iter().filter(|case| !case.grad.is_empty() && !case.raises);
    let guarded: HashSet<_> = with_gradients.flat_map(|case| case.ops()).collect();
    let lacking = |(case, outcome): &Observed<'_>| -> Vec<String> {
        let ops = case.ops().into_iter().filter(|op| !guarded.contains(op));
        ops.filter(|_| lacks_only_gradients(outcome)).map(String::from).collect()
    };
    let ops = BTreeSet::from_iter(left.iter().flat_map(lacking));
    if left.iter().filter(|own| !lacking(own).is_empty()).count() < MANY {
        return None;
    }
    left.retain(|own| lacking(own).is_empty());
    let cause = Convention::ForwardOnly;
    let mut table = table(cause.describe(), "op", ops.into_iter().collect());
    table["cause"] = value(cause.name());
    if guarded.is_empty() {
        table.remove("op");
    }
    Some(table)
}

/// For the dtypes or ops that no answered case has. Takes their cases from `left`.
fn by_name(
    key: &str,
    left: &mut Vec<Observed>,
    answered: &[&Case],
    names: fn(&Case) -> Vec<String>,
) -> Option<Table> {
    let guarded: HashSet<_> = answered.iter().flat_map(|case| names(case)).collect();
    let lacking = |case: &Case| names(case).into_iter().filter(|own| !guarded.contains(own));
    let chosen = BTreeSet::from_iter(left.iter().flat_map(|(case, _)| lacking(case)));
    let covered = left.extract_if(.., |(case, _)| lacking(case).next().is_some());
    let messages: IndexSet<_> = covered.map(|(_, outcome)| outcome.message.as_str()).collect();
    let reason = match messages.len() {
        0 => return None,
        1 => messages[0].into(),
        _ => format!(
            "the runner declines every case with such a{}",
            if key == "op" { "n op" } else { " dtype" }
        ),
    };
    Some(table(&reason, key, chosen.into_iter().collect()))
}

/// For each case, the pattern of ids that takes the most cases with it and none that is `answered`: a
/// folder, or a value of a matrix in one.
fn patterns<'a>(left: &[Observed<'a>], answered: &BTreeSet<&str>) -> HashMap<&'a str, String> {
    let options = |id: &'a str| {
        let point = id.rsplit_once('/').map_or("", |(_, point)| point);
        let values = point.split(',').filter(|own| own.contains('=') && !own.contains('*'));
        let values: Vec<_> = values.map(|own| format!("*{own}*")).chain(["*".into()]).collect();
        let folders = id.match_indices('/').map(|(at, _)| &id[..=at]);
        folders.flat_map(move |folder| values.clone().into_iter().map(move |own| (folder, own)))
    };
    let mut counts = BTreeMap::<_, usize>::new();
    left.iter()
        .flat_map(|(case, _)| options(&case.id))
        .for_each(|own| *counts.entry(own).or_default() += 1);
    counts.retain(|(folder, rest), count| {
        let mut inside = answered.range(*folder..).map_while(|id| id.strip_prefix(*folder));
        *count > 1 && !inside.any(|own| matches(rest, own))
    });
    let best = |id: &'a str| {
        let counted = options(id).filter_map(|own| Some((*counts.get(&own)?, own)));
        // Of those that take as many, the narrowest.
        let best = counted.max_by_key(|(count, (folder, _))| (*count, folder.len()));
        best.map_or(id.into(), |(_, (folder, rest))| format!("{folder}{rest}"))
    };
    left.iter().map(|(case, _)| (case.id.as_str(), best(&case.id))).collect()
}

/// One for each message, whatever its numbers and names.
fn by_id(left: &[Observed], name: impl Fn(&Case) -> String) -> Vec<Table> {
    let (mut groups, mut named) = (IndexMap::<_, (&Outcome, Vec<_>)>::new(), HashSet::new());
    for (case, outcome) in left {
        if named.insert(name(case)) {
            groups
                .entry(gist(&outcome.message))
                .or_insert((outcome, Vec::new()))
                .1
                .push(name(case));
        }
    }
    groups.into_values().map(|(first, ids)| table(&first.message, "id", ids)).collect()
}
