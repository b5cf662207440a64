//! What all work on cases shares: the checks before a case runs, the processes, and the pipeline.

mod admission;
mod attempt;
mod options;
mod pieces;
mod pipeline;
mod shard;
mod witness;

use std::collections::BTreeSet;
use std::num::NonZero;

pub use options::{Options, tolerance_flags};
pub use pipeline::{Pipeline, Worker, bad_exit, oracle_error};
use twinsor_cases::custom_ops;
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notice, Notify, suggest};
use twinsor_core::files::{Lock, check_below};
use twinsor_core::outcome::Outcome;
use twinsor_core::tolerance::Overrides;
use twinsor_report::{RunnerInfo, Shard};
pub(crate) use witness::Processes;

use crate::oracle::{GoldenCache, Oracle};
use crate::parallel::{default_jobs, in_order};
use crate::project::{Project, RunnerSelection, Torch, read_expectations};
use crate::run::{Launch, RunnerSet};
use crate::tree;

pub struct Session {
    pub pipeline: Pipeline,
    pub cases: Vec<Case>,
    pub workers: Vec<Worker>,
    /// The ids of the opt-in cases that were not asked for.
    dormant: Vec<String>,
    /// The place of each case in the whole run, of which this may be a shard.
    pub(crate) positions: Vec<usize>,
    pub(crate) shard: Option<Shard>,
    /// All that were chosen, available or not.
    pub(crate) runners: Vec<RunnerInfo>,
    /// Whether the cases are all that the project has.
    pub(crate) is_whole: bool,
    /// Whether the workers' oracles outlive `verify`.
    pub(crate) keeps_oracles: bool,
    notify: Notify,
    locks: Vec<Lock>,
}

impl Session {
    /// In the nearest project.
    pub fn open(options: Options, notify: Notify) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        Self::in_project(Project::required(&mut errors)?, errors, options, notify)
    }

    /// Reports `errors` and every mistake in the project's files in one go, before any runner starts.
    pub fn in_project(
        project: Project,
        mut errors: Diagnostics,
        options: Options,
        notify: Notify,
    ) -> Result<Self, Diagnostics> {
        let (cases, dormant) = project.choose_cases(&options.selection, &mut errors);
        if options.selection.is_everything() && !errors.has_errors() {
            check_custom_names(&project, &cases, &mut errors);
        }
        let torch = Torch::find(&project.root);
        let candidates = options.runners.as_ref().map(|runners| match options.bench {
            Some(bench) => bench.candidates(runners, &project, torch.as_ref(), &mut errors),
            None => runners.candidates(&project, torch.as_ref(), &mut errors),
        });
        let oracle = if options.frozen {
            None
        } else {
            errors.keep(Oracle::find(torch.as_ref(), options.oracle_device))
        };
        errors.finish(notify)?;

        let set = RunnerSet::start(candidates.unwrap_or_default());
        let (runners, mut errors) = (set.describe(), Diagnostics::default());
        set.require(&mut errors);
        check_runner_names(&project, &runners, &mut errors);
        let files = set.available.iter().map(|runner| project.expected(&runner.name));
        let expectations = files.map(|file| read_expectations(&file, &mut errors)).collect();
        errors.finish(notify)?;

        let pipeline = Pipeline {
            goldens: GoldenCache::new(project.golden(), oracle, options.force),
            project,
            runners: set.available,
            expectations,
            command_line: Overrides::command_line(options.tolerance.clone()),
            options,
        };
        let Options { selection, shard, jobs, .. } = &pipeline.options;
        let is_whole = selection.is_everything() && shard.is_none();
        let shard = shard.map(|shard| shard::describe(&pipeline, &cases, shard));
        let (positions, cases) = shard::take(cases, shard.as_ref());
        let jobs = jobs.map_or_else(default_jobs, NonZero::get);
        Ok(Self {
            workers: pipeline.workers(jobs.min(cases.len()), set.runners),
            pipeline,
            cases,
            dormant,
            positions,
            shard,
            runners,
            is_whole,
            keeps_oracles: false,
            notify,
            locks: Vec::new(),
        })
    }

    /// Leaves only some of the cases, and some of the runners by name.
    pub(crate) fn narrow(
        &mut self,
        is_case: impl Fn(&Case) -> bool,
        is_runner: impl Fn(&str) -> bool,
    ) {
        let before = self.cases.len();
        self.cases.retain(is_case);
        self.is_whole &= self.cases.len() == before;
        self.positions = (0..self.cases.len()).collect();
        self.workers.truncate(self.cases.len());
        let Pipeline { runners, expectations, .. } = &mut self.pipeline;
        for at in (0..runners.len()).rev() {
            if !is_runner(&runners[at].name) {
                let gone = runners.remove(at);
                expectations.remove(at);
                self.runners.retain(|runner| runner.name != gone.name);
                self.workers.iter_mut().for_each(|worker| drop(worker.runners.remove(at)));
            }
        }
    }

    /// Waits for the runners' trees, and holds them from then on. Shards share them, since no two
    /// write the same file. The order rules out a deadlock.
    pub(crate) fn lock(&mut self) -> Result<(), Diagnostic> {
        let Pipeline { project, runners, .. } = &self.pipeline;
        check_below(&project.reports(), &project.verdicts().join("*"))?;
        let trees: BTreeSet<_> = runners.iter().map(|one| project.current(&one.name)).collect();
        for tree in trees.iter().skip(self.locks.len()) {
            check_below(tree.parent().unwrap_or(tree), &tree.join("*"))?;
            self.locks.push(Lock::new(tree, self.shard.is_some(), self.notify)?);
        }
        Ok(())
    }

    /// Runs every case. `each` sees the outcomes of one case after another, and last those of the
    /// runners that did not exit in good order.
    pub(crate) fn verify(
        &mut self,
        mut each: impl FnMut(&[Outcome]) + Send,
    ) -> Result<Vec<Outcome>, Diagnostic> {
        self.lock()?;
        if let Some(warning) = self.pipeline.admit(&mut self.workers) {
            (self.notify)(Notice::Warnings(&warning.into()));
        }
        let mut all = Vec::with_capacity(self.cases.len() * self.pipeline.runners.len());
        let work = |worker: &mut &mut Worker, case: &Case| self.pipeline.verify(worker, case);
        let ended = in_order(self.workers.iter_mut().collect(), &self.cases, work, |outcomes| {
            each(&outcomes);
            all.extend(outcomes);
        });
        for outcome in self.pipeline.stop(&mut self.workers) {
            each(std::slice::from_ref(&outcome));
            all.push(outcome);
        }
        self.workers.retain(|_| self.keeps_oracles);
        ended.map(|()| all)
    }

    /// Makes the goldens that are due. `each` sees one case after another, with the oracle's
    /// failure if there is one. Returns how many were made.
    pub fn generate(
        mut self,
        mut each: impl FnMut(&[Outcome]) + Send,
    ) -> Result<usize, Diagnostic> {
        let pipeline = &self.pipeline;
        let work = |worker: &mut Worker, case: &Case| {
            let fault = pipeline.portable_golden(worker, case)?.err();
            Ok(fault.map(|fault| pipeline.label(oracle_error(&fault), case, None)))
        };
        let workers = std::mem::take(&mut self.workers);
        in_order(workers, &self.cases, work, |failure| each(failure.as_slice()))?;
        self.prune();
        Ok(pipeline.goldens.generated())
    }

    /// After a run of everything, removes the files of cases that are gone.
    pub(crate) fn prune(&self) {
        if !self.is_whole {
            return;
        }
        let Pipeline { project, goldens, runners, .. } = &self.pipeline;
        // Those are no part of such a run.
        let spared = project.on_request();
        let current = runners.iter().map(|runner| project.current(&runner.name));
        for tree in current.chain(goldens.oracle.as_ref().map(|_| project.golden())) {
            let ids = self.cases.iter().map(|case| &case.id).chain(&self.dormant);
            tree::prune(&tree, ids.map(String::as_str), &spared);
        }
    }
}

/// A tolerance for a runner that does not exist is most likely a typo.
fn check_runner_names(project: &Project, present: &[RunnerInfo], to: &mut Diagnostics) {
    let mut known = RunnerSelection::known(project);
    known.extend(present.iter().map(|runner| runner.name.as_str()));
    for (name, place) in project.config.tolerance.runners().collect::<BTreeSet<_>>() {
        if !known.contains(name) && Launch::installed(name).is_none() {
            let warning = Diagnostic::new(format!(
                "{place} sets a tolerance for `{name}`, and there is no such runner"
            ));
            to.push(warning.help(suggest(name, known.iter().copied())).warning());
        }
    }
}

/// So is one for a custom op that none of all the cases runs.
fn check_custom_names(project: &Project, cases: &[Case], to: &mut Diagnostics) {
    let own = cases.iter().flat_map(|case| case.tolerance.ops());
    let named = project.config.tolerance.ops().chain(own).filter(|(op, _)| op.contains("::"));
    let known = custom_ops(cases);
    for (op, place) in named.filter(|(op, _)| !known.contains(op)).collect::<BTreeSet<_>>() {
        let warning =
            Diagnostic::new(format!("{place} sets a tolerance for `{op}`, and no case runs it"));
        to.push(warning.help(suggest(op, known.iter().copied())).warning());
    }
}
