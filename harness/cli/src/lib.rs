//! The command line: one file for each command.

mod args;
mod bench;
mod compare;
mod completions;
mod devices;
mod doctor;
mod expect;
mod fuzz;
mod generate;
mod help;
mod import;
mod infer;
mod init;
mod list;
mod new;
mod ops;
mod report;
mod request;
mod roundtrip;
mod setup;
mod show;
mod shrink;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// A case is many small allocations, which take a tenth of the time with glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "twinsor", version, about)]
#[command(
    after_help = "Exit codes: 0 all is well; 1 something failed; 2 bad usage or input, or nothing compared."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run cases on PyTorch and on the runners, and compare the results
    Verify(verify::Args),
    /// Compare two trees of files, or two files, that any program made
    Compare(compare::Args),
    /// Write the reports of the last run again, from its stored results
    Report(report::ReportArgs),
    /// Join the reports of the shards of a run into those of the whole run
    Merge(report::MergeArgs),
    /// Reduce a failing case to a small one that fails in the same way
    Shrink(shrink::Args),
    /// Run random programs on a runner, and write those that fail as case files
    Fuzz(fuzz::Args),
    /// Time cases inside each runner, beside PyTorch, if the results are right
    Bench(bench::Args),
    /// Run and time a TorchScript module, and hold its result against a golden
    Infer(infer::Args),
    /// Print how each op's cases stood when last verified, and the core ops that have none
    Ops(ops::Args),
    /// Make the goldens that are missing or stale
    Generate(generate::Args),
    /// Print the ids of cases
    List(list::Args),
    /// Print a case's program, its inputs and each side's results
    Show(show::Args),
    /// Write a case file for an op
    New(new::Args),
    /// Write case files from PyTorch's own test samples, or from a model
    Import(import::Args),
    /// Write or update a runner's expectations file from what it does now
    Expect(expect::Args),
    /// List each runner's devices
    Devices(devices::Args),
    /// Send known patterns into device memory and back
    Roundtrip(roundtrip::Args),
    /// Make this folder a project, with a starter runner and the shipped suite
    Init(init::Args),
    /// Provide PyTorch for this project
    Setup(setup::Args),
    /// Check the project, PyTorch and the runners, or that one runner keeps to the protocol
    Doctor(doctor::Args),
    /// Print the completion script for a shell
    Completions(completions::Args),
}

/// The first of `words` is the command's own name.
pub fn run(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let matches = help::grouped(Cli::command()).get_matches_from(words);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let exit = match cli.command {
        Command::Verify(args) => verify::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Report(args) => report::run(args),
        Command::Merge(args) => report::merge(args),
        Command::Bench(args) => bench::run(args),
        Command::Infer(args) => infer::run(args),
        Command::Ops(args) => ops::run(args),
        Command::Generate(args) => generate::run(args),
        Command::List(args) => list::run(args),
        Command::Show(args) => show::run(args),
        Command::New(args) => new::run(args),
        Command::Import(args) => import::run(args),
        Command::Expect(args) => expect::run(args),
        Command::Devices(args) => devices::run(args),
        Command::Roundtrip(args) => roundtrip::run(args),
        Command::Shrink(args) => shrink::run(args),
        Command::Fuzz(args) => fuzz::run(args),
        Command::Init(args) => init::run(args),
        Command::Setup(args) => setup::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
    };
    exit.unwrap_or_else(|errors| {
        eprint!("{errors}");
        ExitCode::from(2)
    })
}
