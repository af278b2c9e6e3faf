//! A stage that is put into a proof's pipeline, behind the program under test.
//!
//! It keeps a copy of what passes, so that tests are counted behind `| tail`. When the reader stops early, as
//! `head` does, it reads on, so that the program gets to its own exit code.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

pub(super) const ARGUMENT: &str = "__relay";
/// The files in the proof's scratch folder.
pub(super) const COPY: &str = "piped";
pub(super) const NOTES: &str = "statuses";
/// Noted in place of an exit code when the relay has closed the pipe on a program.
pub(super) const CUT: &str = "cut";
/// The last argument when the exit code isn't needed, so that a program that never ends is not waited for.
pub(super) const IMPATIENT: &str = "impatient";
/// How much is copied, and how much is read after the reader has gone.
pub(super) const MOST: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// Acts as a relay if this process was started as one.
pub fn relay_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|argument| argument == ARGUMENT)?;
    let folder = PathBuf::from(arguments.next()?);
    let site = arguments.next()?.into_string().ok()?;
    let patience = arguments.next().filter(|argument| argument == IMPATIENT).map(|_| PATIENCE);
    Some(if relay(&folder, &site, patience).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn relay(folder: &Path, site: &str, patience: Option<Duration>) -> std::io::Result<()> {
    let mut copy = File::options().append(true).create(true).open(folder.join(COPY))?;
    let mut reader = Some(File::from(std::io::stdout().as_fd().try_clone_to_owned()?));
    let mut buffer = vec![0; 64 * 1024];
    let mut copied = 0;
    let mut unread = 0;
    loop {
        let length = std::io::stdin().read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let bytes = &buffer[..length];
        if copied < MOST {
            copied += length;
            copy.write_all(bytes)?;
        }
        match &mut reader {
            Some(pipe) => {
                if pipe.write_all(bytes).is_err() {
                    reader = None;
                    patience.into_iter().for_each(|patience| cut_after(patience, folder.to_owned(), site.to_owned()));
                }
            }
            None if unread < MOST => unread += length,
            None => return note_cut(folder, site),
        }
    }
}

fn cut_after(patience: Duration, folder: PathBuf, site: String) {
    std::thread::spawn(move || {
        std::thread::sleep(patience);
        std::process::exit(i32::from(note_cut(&folder, &site).is_err()))
    });
}

fn note_cut(folder: &Path, site: &str) -> std::io::Result<()> {
    File::options().append(true).open(folder.join(NOTES))?.write_all(format!("{site} {CUT}\n").as_bytes())
}
