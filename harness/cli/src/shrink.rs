//! `twinsor shrink`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use twinsor_core::text::{printable, shown};
use twinsor_engine::search::{ShrinkOptions, shrink_case};
use twinsor_report::{explain, print_notice, say};

use crate::args::{Exit, RunnerArgs, ToleranceArgs, parse_seconds};

/// A longer case file is not printed.
const PRINTED_LINES: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// The case's id, or a part of it or a file that no other case has
    case: String,
    /// The case file to write, which must not exist
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Also write a plain PyTorch script that shows the failure
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Settle for the smallest case found in this time
    #[arg(long, value_name = "T", value_parser = parse_seconds, default_value = "600")]
    seconds: Duration,
    #[command(flatten)]
    choice: RunnerArgs,
    #[command(flatten)]
    fixed: ToleranceArgs,
}

pub fn run(Args { case, out, script, seconds, choice, fixed }: Args) -> Exit {
    let (runners, tolerance) = (choice.into(), fixed.settings());
    let options = ShrinkOptions { target: case, runners, out, script, time: seconds, tolerance };
    let mut before = String::new();
    let saved = shrink_case(options, print_notice, |failure, size| {
        before = size.into();
        let line = format!("shrinking {} on {}: {size}", failure.case, failure.runner);
        eprintln!("{}", printable(&line));
    })?;
    if saved.text.lines().count() <= PRINTED_LINES {
        say!("{}", printable(&saved.text));
    }
    say!("{}\n", explain(&saved.trial.outcome));
    let files: Vec<_> = saved.files.iter().map(|file| shown(file)).collect();
    let line = format!("wrote {}: {}, from {before}", files.join(" and "), saved.editable.size());
    say!("{}", printable(&line));
    Ok(ExitCode::SUCCESS)
}
