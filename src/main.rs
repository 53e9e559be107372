fn main() -> std::process::ExitCode {
    tracedock::cli::main()
}
