//! The runner `cuda`. `TWINSOR_CUBLAS=0` leaves every product of matrices to our own kernels.
//!
//! With the argument `cpu` or `cuda-sim` it is that runner, so that a bundle needs no further copies
//! of the tensor library.

use twinsor_native_runners::{serve, serve_cpu, serve_cuda_sim};

fn main() -> std::process::ExitCode {
    let use_cublas = std::env::var_os("TWINSOR_CUBLAS").is_none_or(|value| value != "0");
    match std::env::args_os().nth(1) {
        Some(name) if name == "cpu" => serve_cpu(),
        Some(name) if name == "cuda-sim" => serve_cuda_sim(),
        _ => serve("cuda", |index| twinsor_cuda::driver::open(index, use_cublas)),
    }
}
