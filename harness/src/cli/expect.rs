//! `twinsor expect`.

use std::process::ExitCode;

use super::Exit;
use super::session::{Options, Session, Work};
use crate::case::Selection;
use crate::doc::{Diagnostic, Diagnostics};
use crate::judge::{Selector, Verdict};
use crate::project::Project;
use crate::report::{explain, progress_bar};
use crate::run::Choice;
use crate::say;
use crate::text::{counted, shown};
use crate::verify::{Seen, Update};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").args(["names", "commands"]).required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    choice: Choice,
    /// List the failures too, as known, for this reason
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: Option<String>,
    /// Use the stored goldens, and never start the oracle
    #[arg(long)]
    frozen: bool,
    /// How many cases run at once [default: the cores, up to 8]
    #[arg(short, long, value_name = "N")]
    jobs: Option<std::num::NonZero<usize>>,
}

pub fn run(Args { selection, choice, reason, frozen, jobs }: Args) -> Exit {
    let mut errors = Diagnostics::default();
    let project = Project::required(&mut errors)?;
    let options = Options {
        selection,
        choice: Some(choice),
        work: Work { shard: None, jobs },
        frozen,
        ..Options::default()
    };
    let mut session = Session::open(project, errors, options)?;
    // The outcomes are wanted as they are, before any excuse.
    let listed: Vec<_> =
        session.pipeline.members.iter_mut().map(|(_, expectations)| expectations.take()).collect();
    let bar = progress_bar(session.cases.len());
    let outcomes = session.verify(|_| bar.inc(1))?;
    bar.finish_and_clear();
    if let Some(outcome) = outcomes.iter().find(|outcome| outcome.verdict == Verdict::OracleError) {
        say!("{}", explain(outcome));
        return Err(Diagnostic::new(
            "the oracle failed, so nothing is known about the runner there",
        )
        .help("mend or exclude that case")
        .into());
    }
    let mut unlisted = 0;
    for ((member, _), listed) in session.pipeline.members.iter().zip(listed) {
        let own = outcomes.iter().filter(|outcome| outcome.runner == member.name);
        let seen: Vec<Seen> = session.cases.iter().zip(own).collect();
        let path = session.pipeline.project.expected(&member.name);
        let mut entries = listed.map(|listed| listed.entries).unwrap_or_default();
        // A run of all of cases/ says nothing about the cases that run only on request.
        let is_apart = |selector: &Selector| {
            !selector.ids.is_empty()
                && selector.ids.iter().all(|id| session.pipeline.project.may_be_on_request(id))
                && !session.cases.iter().any(|case| selector.selects(case))
        };
        entries.retain(|entry| !session.is_whole || !is_apart(&entry.selector));
        let update = Update {
            entries: &entries,
            hello: &member.hello,
            seen: &seen,
            is_whole: session.is_whole,
            reason: reason.as_deref(),
        };
        let changes = update.write(&path)?;
        say!(
            "{}: entries added: {}, narrowed: {}, removed: {}",
            shown(&path),
            changes.added,
            changes.narrowed,
            changes.removed
        );
        for outcome in changes.unlisted.iter().take(3) {
            say!("{}", explain(outcome));
        }
        unlisted += changes.unlisted.len();
    }
    if unlisted > 0 {
        say!(
            "not listed: {}; mend the runner, or say why it is known with --reason",
            counted(unlisted, "failure")
        );
    }
    Ok(ExitCode::from(u8::from(unlisted > 0)))
}
