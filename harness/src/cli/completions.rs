//! `twinsor completions`.

use super::Exit;
use crate::doc::Diagnostic;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Exit {
    Err(Diagnostic::new("`completions` is not built yet").into())
}
