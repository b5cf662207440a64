//! The runner `cpu`.

fn main() -> std::process::ExitCode {
    twinsor_native_runners::serve_cpu()
}
