//! The runner `candle`: ATen's ops as a user of candle writes them, on its CPU backend.
//!
//! An op's arithmetic is that of one candle function. The runner only turns axes, shapes and
//! numbers into the form that the function takes, and declines what it cannot say that way.

mod autograd;
mod call;
mod error;
mod ops;
mod transfer;

use std::process::ExitCode;

use twinsor_protocol::Backend;

/// The version that Cargo.toml pins.
const CANDLE: &str = "0.11.1";

fn main() -> ExitCode {
    let backend = Backend::new(|x| Ok(transfer::load(x)?), |x| Ok(transfer::store(x)?))
        .dtypes(&transfer::dtypes())
        .gradients(
            |x| Ok(autograd::track(x)?),
            |roots, leaves| Ok(autograd::differentiate(roots, leaves)?),
        );
    ops::register(backend).serve("candle", CANDLE)
}
