//! `twinsor verify`.

use std::process::ExitCode;

use super::Exit;
use super::session::{Fixed, Options, Session, Work};
use crate::case::Selection;
use crate::doc::{Diagnostic, Diagnostics};
use crate::project::Project;
use crate::report::{Summary, Terminal};
use crate::run::Choice;
use crate::say;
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
    /// Print reports/summary.json and nothing else on stdout
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    fixed: Fixed,
}

pub fn run(Args { selection, choice, work, frozen, json, fixed }: Args) -> Exit {
    let mut errors = Diagnostics::default();
    let project = Project::required(&mut errors)?;
    let reports = project.reports();
    Summary::discard(&reports);
    let mut session = Session::open(
        project,
        errors,
        Options { selection, choice: Some(choice), race: None, work, fixed, frozen },
    )?;
    let mut terminal = Terminal::new(session.cases.len(), json);
    let recorder = Recorder::begin(&session.pipeline, &session.cases)?;
    let outcomes = session.verify(|outcomes| terminal.case(outcomes))?;
    recorder.finish(&session.pipeline, &session.cases, &outcomes, session.is_whole)?;
    session.prune();

    let mut summary = Summary::new(&outcomes);
    summary.torch =
        session.pipeline.goldens.oracle.as_ref().map(|oracle| oracle.provenance.torch.clone());
    summary.runners = session.runners.clone();
    let text = summary.write(&reports)?;
    let totals = terminal.finish(&outcomes, &session.runners);
    if json {
        say!("{}", text.trim_end());
    }
    match () {
        // Only a shard can be empty by now.
        _ if session.cases.is_empty() => Ok(ExitCode::SUCCESS),
        _ if totals.compared_nothing() => {
            Err(Diagnostic::new("nothing was compared: every case was declined").into())
        }
        _ => Ok(totals.exit_code()),
    }
}
