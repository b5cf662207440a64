fn main() -> std::process::ExitCode {
    twinsor_cli::run(std::env::args_os())
}
