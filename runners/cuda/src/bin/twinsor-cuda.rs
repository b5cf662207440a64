//! The runner `cuda`.

fn main() -> std::process::ExitCode {
    twinsor_tensor::runner::serve("cuda", twinsor_cuda::driver::open)
}
