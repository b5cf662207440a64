fn main() -> std::process::ExitCode {
    twinsor::main()
}
