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

use twinsor_protocol::{Backend, Identity, Request, serve};

/// The version that Cargo.toml pins.
const CANDLE: &str = "0.11.1";

/// The device's name, by which the expectations file tells the CPUs that change a verdict.
fn device() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vl") {
        let has_bf16 = is_x86_feature_detected!("avx512bf16");
        return if has_bf16 { "cpu with AVX-512 BF16" } else { "cpu with AVX-512" };
    }
    "cpu"
}

fn main() -> ExitCode {
    let backend = Backend::new(|x| Ok(transfer::load(x)?), |x| Ok(transfer::store(x)?))
        .dtypes(&transfer::dtypes())
        .gradients(
            |x| Ok(autograd::track(x)?),
            |roots, leaves| Ok(autograd::differentiate(roots, leaves)?),
        );
    let backend = ops::register(backend);
    let identity = backend.announce(Identity::new(device()));
    serve("candle", CANDLE, |_| Ok((identity, |request: &Request| backend.run(request))))
}
