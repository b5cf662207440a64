//! `twinsor shrink`.

use super::Exit;
use crate::doc::Diagnostic;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Exit {
    Err(Diagnostic::new("`shrink` is not built yet").into())
}
