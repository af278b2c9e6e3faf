//! The relay: a stage that is inserted into a proof's pipeline, right after the program under test.
//!
//! It keeps a copy of the output, so that tests can be counted in spite of `| tail`. If the next stage stops reading
//! early, as `head` does, the relay reads on, so that the program reaches its own exit code.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

/// The first argument, which makes this program act as a relay.
pub(super) const SUBCOMMAND: &str = "__relay";
/// An optional last argument. It says that the exit code isn't needed, so a program that never ends can be cut off.
pub(super) const WITH_TIMEOUT: &str = "impatient";
/// The file in the proof's scratch folder that gets the copy of the output.
pub(super) const OUTPUT_FILE: &str = "piped";
/// The file in the proof's scratch folder that gets a line `PROBE EXIT_CODE` for each command that fails.
pub(super) const EXIT_CODES_FILE: &str = "statuses";
/// Is written in place of an exit code when the relay has closed the pipe on a program.
pub(super) const CUT_OFF: &str = "cut";
/// The relay copies at most this much, and discards at most this much after the next stage has stopped reading.
pub(super) const MAX_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

/// Acts as a relay if this process was started as one.
pub fn relay_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next()? != SUBCOMMAND {
        return None;
    }
    let relay = Relay {
        scratch: arguments.next()?.into(),
        probe: arguments.next()?.into_string().ok()?,
        has_timeout: arguments.next().is_some_and(|argument| argument == WITH_TIMEOUT),
    };
    Some(if relay.run().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(Clone)]
struct Relay {
    scratch: PathBuf,
    /// The number under which the program before the relay records its exit code.
    probe: String,
    has_timeout: bool,
}

impl Relay {
    fn run(&self) -> std::io::Result<()> {
        let mut copy = File::options().append(true).create(true).open(self.scratch.join(OUTPUT_FILE))?;
        let mut next_stage = Some(File::from(std::io::stdout().as_fd().try_clone_to_owned()?));
        let mut buffer = vec![0; 64 * 1024];
        let mut copied = 0;
        let mut discarded = 0;
        loop {
            let length = std::io::stdin().read(&mut buffer)?;
            if length == 0 {
                return Ok(());
            }
            let bytes = &buffer[..length];
            if copied < MAX_BYTES {
                copied += length;
                copy.write_all(bytes)?;
            }
            match &mut next_stage {
                Some(pipe) => {
                    if pipe.write_all(bytes).is_err() {
                        next_stage = None;
                        if self.has_timeout {
                            self.exit_after_timeout();
                        }
                    }
                }
                None if discarded < MAX_BYTES => discarded += length,
                None => return self.record_cut_off(),
            }
        }
    }

    fn exit_after_timeout(&self) {
        let relay = self.clone();
        std::thread::spawn(move || {
            std::thread::sleep(TIMEOUT);
            std::process::exit(i32::from(relay.record_cut_off().is_err()))
        });
    }

    fn record_cut_off(&self) -> std::io::Result<()> {
        let mut exit_codes = File::options().append(true).open(self.scratch.join(EXIT_CODES_FILE))?;
        exit_codes.write_all(format!("{} {CUT_OFF}\n", self.probe).as_bytes())
    }
}
