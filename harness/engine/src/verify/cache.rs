//! `reports/verdicts/<runner>.json`: the last verdict on each case, and what it was a verdict on.
//! It is a cache, so a file that cannot be read counts as empty.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use indexmap::IndexSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use twinsor_cases::Selection;
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, Result, suggest};
use twinsor_core::files::Lock;
use twinsor_core::golden::Imports;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::tolerance::Overrides;
use twinsor_report::{Column, EXIT, Offer, Standing, owned};

use super::json;
use crate::digest;
use crate::oracle::{self, Oracle};
use crate::project::{Project, RunnerSelection, Torch, expectations_digest};
use crate::run::{AvailableRunner, Fingerprint};
use crate::session::{Pipeline, Session};

#[derive(Default, Serialize, Deserialize)]
struct VerdictCache {
    /// The arguments of `verify` that chose the runner.
    arguments: String,
    build: Build,
    entries: BTreeMap<String, CachedVerdict>,
}

/// Who was judged, and by whom. Verdicts on different builds are never mixed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Build {
    harness: String,
    /// A digest of the runner's table in twinsor.toml.
    settings: String,
    /// A digest of its command, environment and first message.
    started: String,
    files: Fingerprint,
    device: Option<String>,
    offer: Offer,
}

#[derive(Serialize, Deserialize)]
struct CachedVerdict {
    /// A digest of the case and its tolerances.
    case: String,
    /// A digest of the oracle, unless the goldens were frozen.
    oracle: Option<String>,
    /// The files that its Python references had read.
    #[serde(default, skip_serializing_if = "Imports::is_empty")]
    imports: Imports,
    /// A digest of the expectations files and the case's tags, if they have made the verdict `known`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    expectations: Option<String>,
    /// Seconds since 1970.
    time: u64,
    verdict: Verdict,
}

/// Brings the caches in line with one run of `verify`.
pub struct CacheUpdate {
    /// Each runner as it was when the run began.
    builds: Vec<Build>,
    /// And the digest of its expectations files, by its name.
    expectations: BTreeMap<String, String>,
}

impl CacheUpdate {
    /// Forgets the verdicts on the cases, so that they cannot pass for those of a run that fails to end.
    pub fn begin(Session { pipeline, cases, .. }: &Session) -> Result<Self> {
        let Pipeline { project, runners, .. } = pipeline;
        let harness = harness();
        let build =
            |runner @ AvailableRunner { name, launch, hello, .. }: &AvailableRunner| Build {
                harness: harness.clone(),
                settings: settings(project, name),
                started: digest::of_value((
                    &launch.words,
                    &launch.env,
                    &hello.version,
                    &hello.driver,
                )),
                files: Fingerprint::of(runner, &project.root),
                device: hello.device.clone(),
                offer: Offer { ops: sorted(&hello.ops), dtypes: sorted(&hello.dtypes) },
            };
        for runner in runners {
            let path = path(project, &runner.name);
            owned::check(&path, |_, start| start.starts_with(r#"{"arguments":"#))?;
        }
        let listed = |name: &String| (name.clone(), expectations_digest(&project.expected(name)));
        let update = Self {
            builds: runners.par_iter().map(build).collect(),
            expectations: runners.iter().map(|runner| listed(&runner.name)).collect(),
        };
        let ids: HashSet<_> = cases.iter().map(|case| &case.id).collect();
        update.apply(pipeline, |_, entries| entries.retain(|id, _| !ids.contains(id)))?;
        Ok(update)
    }

    /// `outcomes` has each runner's in the order of the cases. If those are all the cases, the
    /// verdicts on any others are dropped.
    pub fn finish(self, session: &Session, outcomes: &[Outcome]) -> Result<()> {
        let Pipeline { project, goldens, command_line, .. } = &session.pipeline;
        let oracle = goldens.oracle.as_ref().map(|oracle| digest::of_value(&oracle.provenance));
        let (cases, time) = (&session.cases, now());
        self.apply(&session.pipeline, |runner, entries| {
            entries.retain(|_, _| !session.is_whole);
            let own: Vec<_> = outcomes.iter().filter(|outcome| outcome.runner == runner).collect();
            // Any of the cases may have done the harm.
            if own.iter().any(|outcome| outcome.case == EXIT) {
                return;
            }
            entries.par_extend(cases.par_iter().zip(own).map(|(case, outcome)| {
                let is_declared = outcome.verdict.blames_the_case() && !outcome.failed;
                let cached = CachedVerdict {
                    case: case_digest(project, case, runner, command_line),
                    oracle: oracle.clone(),
                    expectations: (outcome.verdict == Verdict::Known)
                        .then(|| digest::of_value((&self.expectations[runner], &case.tags))),
                    imports: oracle::stored_imports(&project.golden(), case).unwrap_or_default(),
                    time,
                    verdict: if is_declared { Verdict::Known } else { outcome.verdict },
                };
                (case.id.clone(), cached)
            }));
        })
    }

    fn apply(
        &self,
        Pipeline { project, runners, .. }: &Pipeline,
        change: impl Fn(&str, &mut BTreeMap<String, CachedVerdict>),
    ) -> Result<()> {
        // Shards may run at once. Where there are no locks, a shard's cases may read as unverified.
        let _lock = Lock::quiet(&project.verdicts())?;
        for (runner, build) in runners.iter().zip(&self.builds) {
            let path = path(project, &runner.name);
            let old: VerdictCache = json::read(&path).unwrap_or_default();
            let mut entries = if old.build == *build { old.entries } else { BTreeMap::new() };
            change(&runner.name, &mut entries);
            let (arguments, build) = (runner.arguments.clone(), build.clone());
            json::write(project, &path, &VerdictCache { arguments, build, entries })?;
        }
        Ok(())
    }
}

/// All the cases, and how they stand on each of the runners `names`, or on each that was verified.
pub fn standings(
    names: &[String],
    notify: Notify,
) -> std::result::Result<(Vec<Case>, Vec<Column>), Diagnostics> {
    let mut errors = Diagnostics::default();
    let project = Project::required(&mut errors)?;
    let cases = project.require_cases(&Selection::default(), &mut errors);
    let (verified, mut known) = (verified(&project), RunnerSelection::known(&project));
    known.extend(verified.iter().map(String::as_str));
    for name in names.iter().filter(|name| !known.contains(name.as_str())) {
        let error = Diagnostic::new(format!("no runner `{name}` is known or was verified here"));
        errors.push(error.help(suggest(name, known.iter().copied())));
    }
    errors.finish(notify)?;

    let oracle = Oracle::find(Torch::find(&project.root).as_ref(), 0).ok();
    let oracle = oracle.map(|oracle| digest::of_value(&oracle.provenance));
    let chosen: IndexSet<_> = if names.is_empty() { &verified } else { names }.iter().collect();
    let column = |name: &String| {
        let cache: VerdictCache = json::read(&path(&project, name)).unwrap_or_default();
        cache.column(&project, name, &cases, oracle.as_ref())
    };
    let columns = chosen.into_iter().map(column).collect();
    Ok((cases, columns))
}

impl VerdictCache {
    /// Why none of its verdicts counts any more.
    fn changed(&self, project: &Project, runner: &str) -> Option<String> {
        match self.build.files.changed(&project.root) {
            Some(file) => Some(format!("{file} has changed")),
            None if self.build.settings != settings(project, runner) => {
                Some(format!("[runners.{runner}] has changed"))
            }
            None => (self.build.harness != harness()).then(|| "twinsor has changed".into()),
        }
    }

    /// `oracle` is the digest of the one that would make the goldens today.
    fn column(
        self,
        project: &Project,
        runner: &str,
        cases: &[Case],
        oracle: Option<&String>,
    ) -> Column {
        let (changed, now) = (self.changed(project, runner), now());
        let expectations = expectations_digest(&project.expected(runner));
        let standing = |case: &Case| {
            let entry = self.entries.get(&case.id);
            let Some(entry) = entry.filter(|entry| !entry.verdict.blames_the_case()) else {
                return Standing::Unverified;
            };
            let excuses = || digest::of_value((&expectations, &case.tags));
            let reason = if let Some(reason) = &changed {
                reason
            } else if entry.case != case_digest(project, case, runner, &Overrides::default()) {
                "the case or its tolerance is not what was verified"
            } else if entry.oracle.as_ref().zip(oracle).is_some_and(|(then, now)| then != now) {
                "PyTorch or the oracle has changed"
            } else if oracle::changed(case, &entry.imports, entry.oracle.is_none()).is_some() {
                "a file that a reference reads has changed"
            } else if entry.expectations.as_ref().is_some_and(|then| *then != excuses()) {
                "an expectations file has changed, or a tag of the case"
            } else {
                let age = Duration::from_secs(now.saturating_sub(entry.time));
                return Standing::Current { verdict: entry.verdict, age };
            };
            Standing::Stale { reason: reason.into() }
        };
        let standings = cases.par_iter().map(standing).collect();
        let arguments = Some(self.arguments).filter(|arguments| !arguments.is_empty());
        Column {
            name: runner.into(),
            device: self.build.device,
            arguments: arguments.unwrap_or(format!("--runner {runner}")),
            standings,
            offer: if changed.is_none() { self.build.offer } else { Offer::default() },
        }
    }
}

/// The runners that have a cache, by name.
fn verified(project: &Project) -> Vec<String> {
    let files = fs::read_dir(project.verdicts()).into_iter().flatten().flatten();
    let name = |file: fs::DirEntry| Some(file.file_name().to_str()?.strip_suffix(".json")?.into());
    files.filter_map(name).collect::<BTreeSet<_>>().into_iter().collect()
}

fn path(project: &Project, runner: &str) -> PathBuf {
    project.verdicts().join(format!("{runner}.json"))
}

/// A runner may list the keys of a hash map, whose order changes from start to start.
fn sorted(names: &[String]) -> Vec<String> {
    BTreeSet::from_iter(names).into_iter().cloned().collect()
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// A digest of this program, which holds the judge.
fn harness() -> String {
    twinsor_core::installation::code()
        .and_then(|path| digest::of_local_file(&path))
        .unwrap_or_default()
}

fn settings(project: &Project, runner: &str) -> String {
    let own = project.config.runners.get(runner).cloned().unwrap_or_default();
    digest::of_value((own.command, own.env, own.device))
}

fn case_digest(project: &Project, case: &Case, runner: &str, command_line: &Overrides) -> String {
    let tolerances = project.tolerances(case, runner, command_line);
    digest::of_value((case.content(), case.inconclusive.is_some(), tolerances))
}
