//! `twinsor doctor`.

use std::process::ExitCode;

use super::session::require_cases;
use super::{Exit, devices};
use crate::case::Selection;
use crate::doc::{Diagnostic, Diagnostics};
use crate::judge::Expectations;
use crate::project::{Project, Torch};
use crate::run::{Choice, Roster};
use crate::say;
use crate::text::{counted, shown};
use crate::tree::Oracle;

#[derive(clap::Args)]
pub struct Args {}

/// Goes on past every fault, and fails if `twinsor verify` would not start.
pub fn run(_: Args) -> Exit {
    let mut errors = Diagnostics::default();
    say!("twinsor  {}", env!("CARGO_PKG_VERSION"));
    let project = Project::required(&mut errors).unwrap_or_else(|error| {
        errors.push(error);
        Project::nearest(&mut errors)
    });
    if project.exists {
        let cases = require_cases(&project, &Selection::default(), &mut errors);
        say!("project  {}, with {}", project.root.display(), counted(cases.len(), "case"));
    }
    let torch = Torch::find(&project.root);
    if let Some(torch) = &torch {
        say!("PyTorch  {} from {}: {}", torch.version, torch.origin, shown(&torch.folder));
    }
    for (variable, origin) in [("LIBTORCH", "$LIBTORCH"), ("TORCH_VENV", "$TORCH_VENV")] {
        let is_passed_over =
            torch.as_ref().is_none_or(|torch| ![origin, "$LIBTORCH"].contains(&torch.origin));
        if std::env::var_os(variable).is_some() && is_passed_over {
            errors.push(
                Diagnostic::new(format!("{origin} is set, but holds no Python package torch"))
                    .warning(),
            );
        }
    }
    if let Some(oracle) =
        errors.keep(Oracle::find(torch.as_ref()).and_then(|oracle| oracle.start().map(|_| oracle)))
    {
        let words: Vec<_> = oracle.launch.words.iter().map(|word| shown(word.as_ref())).collect();
        say!("oracle   starts as {}", words.join(" "));
    }
    let roster = Roster::start(Choice::default().candidates(&project, torch.as_ref(), &mut errors));
    say!();
    devices::print(&roster);
    roster.require(&mut errors);
    for name in Choice::known(&project) {
        Expectations::read(&project.expected(name), &mut errors);
    }
    say!();
    errors.finish()?;
    say!("ready for `twinsor verify`");
    Ok(ExitCode::SUCCESS)
}
