fn main() -> std::process::ExitCode {
    let helper = visidog::process::supervise_if_asked().or_else(visidog::shell::relay_if_asked);
    helper.unwrap_or_else(visidog::cli::main)
}
