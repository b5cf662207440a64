//! The runner `candle`: ATen's ops as a user of candle writes them, on its CPU backend.
//!
//! An op's arithmetic is that of one candle function. The runner only turns axes, shapes and
//! numbers into the form that the function takes, and declines what it cannot say that way.

mod call;
mod error;
mod ops;
mod program;
mod transfer;

use std::process::ExitCode;

use twinsor_protocol::{Failure, Identity, Request, serve};

/// The version that Cargo.toml pins.
const CANDLE: &str = "0.11.1";

fn main() -> ExitCode {
    let run = |request: &Request| program::run(request).map_err(Failure::from);
    serve("candle", CANDLE, |_| Ok((Identity::new("cpu"), run)))
}
