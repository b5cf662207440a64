//! `twinsor new`.

use std::process::ExitCode;

use twinsor_core::text::{quoted, shown};
use twinsor_engine::scaffold::{NewCase, new_case};
use twinsor_report::{print_notice, say};

use crate::args::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// An op, such as `tanh` or `F.interpolate`; `nn/tanh` puts the file in cases/nn/
    op: String,
}

pub fn run(Args { op }: Args) -> Exit {
    let NewCase { path, is_guess } = new_case(&op, print_notice)?;
    let (path, first) =
        (shown(&path), if is_guess { "fit its inputs to the op, then " } else { "" });
    say!("wrote {path}; {first}run: twinsor verify {}", quoted(&path));
    Ok(ExitCode::SUCCESS)
}
