//! Writes the runners' expectations files from what they do now.

mod declined;
mod edit;
mod update;

use std::path::PathBuf;

use twinsor_core::diagnostic::Result;
use twinsor_core::outcome::Outcome;
use twinsor_judge::Expectations;
use twinsor_report::{Conclusion, Contribution, EXIT};
pub use update::Changes;
use update::{Observed, Update};

use crate::session::Session;

/// A run with the outcomes as they are, before any excuse.
pub struct UnexcusedRun {
    session: Session,
    /// Each runner's file as it was.
    listed: Vec<Option<Expectations>>,
    outcomes: Vec<Outcome>,
    /// The failures of runners that did not exit in good order, which no file can list.
    pub bad_exits: Vec<Outcome>,
}

impl UnexcusedRun {
    /// `progress` is called after each case.
    pub fn run(mut session: Session, mut progress: impl FnMut() + Send) -> Result<Self> {
        let listed = session.pipeline.expectations.iter_mut().map(Option::take).collect();
        let all = session.verify(|_| progress())?;
        let (bad_exits, outcomes) = all.into_iter().partition(|one| one.case == EXIT);
        Ok(Self { session, listed, outcomes, bad_exits })
    }

    /// A failure that is the case's own, and says nothing about the runner.
    pub fn faulty_case(&self) -> Option<&Outcome> {
        self.outcomes.iter().find(|one| one.failed && one.verdict.blames_the_case())
    }

    /// `reason` is why failures are known. `each` sees each runner's file, with its changes unless
    /// it is left alone.
    pub fn write(
        &self,
        reason: Option<&str>,
        mut each: impl FnMut(PathBuf, Option<Changes>),
    ) -> Result<Conclusion> {
        let Session { pipeline, cases, is_whole, .. } = &self.session;
        let runs = cases.iter().zip(self.outcomes.chunks(pipeline.runners.len()));
        let all: Vec<Observed> =
            runs.flat_map(|(case, own)| own.iter().map(move |one| (case, one))).collect();
        let contributions = all
            .iter()
            .map(|&(case, outcome)| Contribution { raises: case.raises, ..outcome.into() });
        let mut conclusion = Conclusion::of(contributions, false);
        conclusion.fails = !self.bad_exits.is_empty();
        for (runner, listed) in pipeline.runners.iter().zip(&self.listed) {
            let path = pipeline.project.expected(&runner.name);
            // It has most likely lost its device, and to list every case would excuse any decline.
            if *is_whole && conclusion.idle().contains(&runner.name.as_str()) {
                each(path, None);
                continue;
            }
            let seen: Vec<_> =
                all.iter().filter(|(_, one)| one.runner == runner.name).copied().collect();
            let entries = listed.as_ref().map_or(&[][..], |listed| &listed.entries);
            let update =
                Update { entries, hello: &runner.hello, seen: &seen, is_whole: *is_whole, reason };
            let changes = update.write(&path)?;
            conclusion.fails |= !changes.unlisted.is_empty();
            // A known failure that has gone still fails `verify`.
            conclusion.fails |= changes.stale.iter().any(|entry| entry.is_known());
            each(path, Some(changes));
        }
        Ok(conclusion)
    }
}
