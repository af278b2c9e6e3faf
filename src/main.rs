use visidog::{cli, process, shell};

fn main() -> std::process::ExitCode {
    // The program also starts itself as a helper: to supervise a job, or to watch a pipe within a proof.
    if let Some(exit_code) = process::supervise_if_asked().or_else(shell::relay_if_asked) {
        return exit_code;
    }
    let exit_code = cli::main();
    process::end_spare_supervisor();
    exit_code
}
