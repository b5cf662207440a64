//! Which cases a shard takes, and what ties the shards of one run together.

use std::collections::BTreeMap;

use rayon::prelude::*;
use twinsor_core::case::Case;
use twinsor_report::Shard;

use super::Pipeline;
use crate::digest;
use crate::project::expectations_digest;
use crate::run::Fingerprint;

/// The cases of `shard`, and the place of each among all.
pub fn take(cases: Vec<Case>, shard: Option<&Shard>) -> (Vec<usize>, Vec<Case>) {
    let Some(shard) = shard else { return ((0..cases.len()).collect(), cases) };
    let assigned = assign(&Vec::from_iter(cases.iter().map(|case| case.id.as_str())), shard.count);
    cases.into_iter().enumerate().filter(|(at, _)| assigned[*at] + 1 == shard.index).unzip()
}

/// The shard of each id, counted from 0. Sizes differ by at most one. An id goes where its hash
/// points unless that shard is full, so a new case moves few others, and goldens stay where they
/// were cached.
fn assign(ids: &[&str], shards: usize) -> Vec<usize> {
    let used = shards.min(ids.len());
    let mut room: Vec<_> = (0..used).map(|at| (ids.len() + used - 1 - at) / used).collect();
    let hash = |id: &str| {
        blake3::hash(id.as_bytes()).as_bytes()[..8]
            .iter()
            .fold(0u64, |all, byte| all << 8 | u64::from(*byte))
    };
    let mut order: Vec<_> = ids.iter().enumerate().map(|(at, id)| (hash(id), id, at)).collect();
    order.sort_unstable();
    let mut assigned = vec![0; ids.len()];
    for (hash, _, at) in order {
        let mut shard = (hash % used as u64) as usize;
        while room[shard] == 0 {
            shard = (shard + 1) % used;
        }
        room[shard] -= 1;
        assigned[at] = shard;
    }
    assigned
}

/// `cases` are those of the whole run.
pub fn describe(pipeline: &Pipeline, cases: &[Case], (index, count): (usize, usize)) -> Shard {
    let Pipeline { project, runners, options, .. } = pipeline;
    let contents =
        cases.par_iter().map(|case| digest::of_value((&case.id, &case.tags, case.content())));
    let settings = runners.iter().map(|runner| {
        let own = Vec::from_iter(cases.iter().map(|case| pipeline.tolerances(case, &runner.name)));
        let expected = expectations_digest(&project.expected(&runner.name));
        (digest::of_value(own), expected, runner.launch.timeout)
    });
    Shard {
        index,
        count,
        of: cases.len(),
        cases: digest::of_value(contents.collect::<Vec<_>>()),
        settings: digest::of_value((Vec::from_iter(settings), &options.tolerance, options.frozen)),
        builds: builds(pipeline),
    }
}

/// Files go by their names and contents alone, since each machine has its own paths and times.
fn builds(Pipeline { project, runners, goldens, .. }: &Pipeline) -> BTreeMap<String, String> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    let mut add = |part: String, digest| parts.entry(part).or_default().push(digest);
    add(
        "twinsor".into(),
        twinsor_core::installation::code().and_then(|path| digest::of_file(&path)).ok(),
    );
    add("the oracle".into(), goldens.oracle.as_ref().map(|one| digest::of_value(&one.provenance)));
    for runner in runners {
        let name = &runner.name;
        let own = project.config.runners.get(name).cloned().unwrap_or_default();
        add(format!("[runners.{name}]"), Some(digest::of_value((own.command, own.env))));
        for path in Fingerprint::files(runner) {
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            add(format!("the {file} of {name}"), digest::of_file(&path).ok());
        }
    }
    parts.values_mut().for_each(|digests| digests.sort());
    parts.into_iter().map(|(part, digests)| (part, digest::of_value(digests))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(cases: usize, shards: usize) -> Vec<usize> {
        let ids: Vec<_> = (0..cases).map(|at| format!("a/n={at}")).collect();
        assign(&ids.iter().map(String::as_str).collect::<Vec<_>>(), shards)
    }

    #[test]
    fn shards_are_even() {
        for (cases, shards) in [(0, 3), (2, 5), (7, 1), (10, 3), (1000, 7)] {
            let assigned = split(cases, shards);
            let sizes: Vec<_> =
                (0..shards).map(|at| assigned.iter().filter(|own| **own == at).count()).collect();
            assert_eq!(sizes.iter().sum::<usize>(), cases);
            assert!(
                sizes.iter().all(|size| (cases / shards..=cases.div_ceil(shards)).contains(size)),
                "{sizes:?}"
            );
        }
        assert_eq!(split(1, usize::MAX), [0]);
    }

    #[test]
    fn a_new_case_moves_no_more_others_than_there_are_shards() {
        for cases in 1000..1020 {
            let moved =
                split(cases, 4).into_iter().zip(split(cases + 1, 4)).filter(|(a, b)| a != b);
            assert!(moved.count() <= 4);
        }
    }

    #[test]
    fn the_order_of_the_cases_does_not_matter() {
        let mut backwards = assign(&["e", "d", "c", "b", "a"], 2);
        backwards.reverse();
        assert_eq!(backwards, assign(&["a", "b", "c", "d", "e"], 2));
    }
}
