fn main() -> std::process::ExitCode {
    visidog::process::supervise_if_asked().unwrap_or_else(visidog::cli::main)
}
