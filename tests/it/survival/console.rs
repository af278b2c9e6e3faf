//! A stdout or stderr that is closed, stalled or full.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use crate::support::*;

#[test]
fn a_closed_stdout_and_stderr_do_not_kill_the_run() {
    let scenario = Scenario::solvable();
    let mut runner = scenario.command(&["run"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((runner.stdout.take(), runner.stderr.take()));
    assert_eq!(runner.wait().unwrap().code(), Some(0));
}

#[test]
#[ignore = "slow"]
fn a_reader_that_has_stalled_keeps_neither_a_signal_nor_the_deadline_from_ending_the_run() {
    for (deadline, code, cause) in [("1h", 143, "PAUSED"), ("3s", 4, "CONTINUE")] {
        let (_reader, mut full) = UnixStream::pair().unwrap();
        full.set_nonblocking(true).unwrap();
        while full.write(b"x").is_ok() {}
        full.set_nonblocking(false).unwrap();
        let stalled = || OwnedFd::from(full.try_clone().unwrap());
        let scenario = Scenario::red().worker("echo $$ > $NOTES/up; sleep 600");
        let mut run = scenario.command(&["run", "--deadline", deadline]);
        let mut runner = run.stdout(stalled()).stderr(stalled()).spawn().unwrap();
        if code == 143 {
            scenario.await_note("up");
            signal(runner.id(), "TERM");
        }
        eventually("the run's end", || runner.try_wait().unwrap().is_some());
        assert_eq!(runner.wait().unwrap().code(), Some(code));
        assert_eq!(scenario.read_json("goals/g/status.json")["status"], cause);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_no_success() {
    let scenario = Scenario::red().worker("[ $CALL = 1 ] || echo 42 > answer.txt");
    for (arguments, code) in [(&["run", "--max-steps", "1"][..], 4), (&["verify"], 1), (&["report"], 2), (&["run"], 2)]
    {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        Ran::of(scenario.command(arguments).stdout(full)).exits(code).says("cannot write to stdout");
    }
    assert_eq!(scenario.status()["status"], "COMPLETE");
}
