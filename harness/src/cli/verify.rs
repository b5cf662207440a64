//! `twinsor verify`.

use std::collections::BTreeSet;

use super::Exit;
use super::report::Reporting;
use super::session::{Fixed, Options, Session, Work};
use crate::case::Selection;
use crate::doc::Diagnostics;
use crate::project::Project;
use crate::report::{Anonymiser, Details, Facts, Record, Summary, Terminal};
use crate::run::Choice;
use crate::text::quoted;
use crate::verify::Recorder;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    work: Work,
    /// Use the stored goldens, whichever PyTorch made them, and never start the oracle
    #[arg(long)]
    frozen: bool,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    fixed: Fixed,
}

pub fn run(Args { selection, choice, work, frozen, reporting, fixed }: Args) -> Exit {
    let mut errors = Diagnostics::default();
    let project = Project::required(&mut errors)?;
    let (json, chosen) = (reporting.json, arguments(&selection));
    let publisher = reporting.open(&project)?;
    publisher.discard();
    let mut session = Session::open(
        project,
        errors,
        Options { selection, choice: Some(choice), race: None, work, fixed, frozen },
    )?;
    let jobs = session.workers.len();
    let mut terminal = Terminal::new(session.cases.len(), json);
    let recorder = Recorder::begin(&session.pipeline, &session.cases)?;
    let outcomes = session.verify(|outcomes| terminal.case(outcomes))?;
    recorder.finish(&session.pipeline, &session.cases, &outcomes, session.is_whole)?;
    session.prune();

    let Session { pipeline, cases, positions, .. } = &session;
    let mut summary = Summary::new(outcomes);
    summary.torch = pipeline.goldens.oracle.as_ref().map(|oracle| oracle.provenance.torch.clone());
    summary.seeds =
        cases.iter().map(|case| case.seed).collect::<BTreeSet<_>>().into_iter().collect();
    (summary.runners, summary.shard) = (session.runners.clone(), session.shard.clone());
    summary.selection = chosen;
    let made_by = pipeline.made_by.lock().map(|versions| versions.clone()).unwrap_or_default();
    summary.frozen_by = made_by.into_iter().filter(|_| frozen).collect();
    Anonymiser::new(&pipeline.project.root).apply(&mut summary);

    let mut details = Details::default();
    let facts =
        cases.iter().zip(positions).map(|(case, at)| (case.id.clone(), Facts::of(case, *at)));
    details.cases = facts.collect();
    details.failures = pipeline.details(cases, &summary, details.wanted(&summary), jobs)?;
    publisher.publish(Record { summary, details }, terminal)
}

/// As they were typed.
fn arguments(Selection { targets, ops, tags, excluded }: &Selection) -> String {
    let lists = [("", targets), ("--op ", ops), ("--tag ", tags), ("--exclude ", excluded)];
    let words = lists.into_iter().flat_map(|(flag, values)| {
        values.iter().map(move |value| format!("{flag}{}", quoted(value)))
    });
    words.collect::<Vec<_>>().join(" ")
}
