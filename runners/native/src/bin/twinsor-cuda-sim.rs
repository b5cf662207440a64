//! The runner `cuda-sim`.

fn main() -> std::process::ExitCode {
    twinsor_native_runners::serve_cuda_sim()
}
