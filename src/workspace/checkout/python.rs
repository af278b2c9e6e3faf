//! Gives a copy a virtualenv of its own on top of the user's Python environment.
//!
//! The virtualenv uses the user's packages where they are, so it is quick to make. Its editable installs lead into the
//! copy, and what `pip install` adds stays in it.

use std::fs;
use std::io::{Read, Result};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::packages::{PackageCopier, copy_rewriting};
use super::redirect::Redirect;
use crate::workspace::disk::entries;
use crate::workspace::{DependencyFingerprint, changed_since};

const CONFIG: &str = "pyvenv.cfg";
const MAX_SCRIPT_BYTES: u64 = 256 << 10;
/// Prints the interpreter, its version, and each folder of packages. It imports nothing that a project could shadow.
const DESCRIBE_SCRIPT: &str = "import sys; print(sys.executable, 'python%d.%d' % sys.version_info[:2], \
    *[p for p in sys.path if p.endswith('-packages')], sep='\\n')";

/// One of the user's Python environments.
pub struct Python {
    /// The folder on PATH by which it is found.
    pub found_in: PathBuf,
    kind: Kind,
    /// The name of its `lib` subfolder, such as `python3.12`.
    version: String,
    /// The folders of installed packages.
    sites: Vec<PathBuf>,
}

enum Kind {
    Virtualenv(PathBuf),
    Interpreter(PathBuf),
}

pub fn is_virtualenv(folder: &Path) -> bool {
    folder.join(CONFIG).is_file()
}

impl Python {
    pub fn in_virtualenv(folder: &Path) -> Option<Python> {
        let lib = entries(&folder.join("lib")).find(|entry| entry.path().join("site-packages").is_dir())?;
        if !is_virtualenv(folder) {
            return None;
        }
        Some(Python {
            found_in: folder.join("bin"),
            kind: Kind::Virtualenv(folder.into()),
            version: lib.file_name().to_string_lossy().into_owned(),
            sites: vec![lib.path().join("site-packages")],
        })
    }

    /// The first Python on PATH that lies outside the work tree. It is run in `dir`, where pyenv may choose another
    /// version.
    pub fn outside(work_tree: &Path, dir: &Path) -> Option<Python> {
        let is_outside = |folder: &PathBuf| folder.canonicalize().is_ok_and(|real| !real.starts_with(work_tree));
        let path = std::env::var_os("PATH")?;
        let mut folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute()).filter(is_outside);
        let found_in = folders.find(|folder| folder.join("python3").is_file())?;
        if let Some(python) = found_in.parent().and_then(Python::in_virtualenv) {
            return Some(python);
        }
        let query =
            duct::cmd(found_in.join("python3"), ["-E", "-c", DESCRIBE_SCRIPT]).dir(dir).stdin_null().stderr_null();
        let answer = query.read().ok()?;
        let mut lines = answer.lines();
        let interpreter = Path::new(lines.next()?).canonicalize().ok()?;
        let version = lines.next()?.to_owned();
        Some(Python { found_in, kind: Kind::Interpreter(interpreter), version, sites: lines.map(Into::into).collect() })
    }

    pub fn virtualenv(&self) -> Option<&Path> {
        match &self.kind {
            Kind::Virtualenv(folder) => Some(folder),
            Kind::Interpreter(_) => None,
        }
    }

    /// The files that Python reads at its start to find further code, editable installs among them.
    fn start_up_files(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.sites.iter().flat_map(|site| entries(site)).map(|entry| entry.path());
        files.filter(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            name.ends_with(".pth") || name.ends_with(".py") && name.contains("editable")
        })
    }

    /// Whether this environment would import code from the work tree that `redirect` leads away from.
    pub fn imports_from_work_tree(&self, redirect: &Redirect) -> bool {
        self.start_up_files().flat_map(fs::read_to_string).any(|text| redirect.text(&text) != text)
            || self.installed_sources(redirect).next().is_some()
    }

    /// For each package that `pip install .` took from the work tree, its source folder in the copy. That must be
    /// imported instead, because the installed files are the code as it once was.
    fn installed_sources(&self, redirect: &Redirect) -> impl Iterator<Item = PathBuf> {
        let packages = self.sites.iter().flat_map(|site| entries(site));
        packages.filter_map(|package| source_in_copy(&package.path(), redirect))
    }

    /// Makes the virtualenv in `folder`. What was installed or changed after `until` is left out.
    pub fn overlay(&self, folder: &Path, redirect: &Redirect, until: Option<Timestamp>) -> Result<()> {
        let is_old = |path: &Path| match (until, fs::symlink_metadata(path)) {
            (Some(time), Ok(metadata)) if metadata.is_dir() => !DependencyFingerprint::changed_since(path, time),
            (Some(time), Ok(metadata)) => !changed_since(&metadata, time),
            _ => true,
        };
        let bin = folder.join("bin");
        let site = folder.join("lib").join(&self.version).join("site-packages");
        fs::create_dir_all(&bin)?;
        fs::create_dir_all(&site)?;

        let mut sites = self.sites.clone();
        if until.is_some() {
            let links = folder.join("packages");
            fs::create_dir(&links)?;
            for entry in sites.iter().flat_map(|site| entries(site)).filter(|entry| is_old(&entry.path())) {
                symlink(entry.path(), links.join(entry.file_name()))?;
            }
            sites = vec![links];
        }
        let listing: String =
            self.installed_sources(redirect).chain(sites).map(|site| format!("{}\n", site.display())).collect();
        // Python reads these files in the order of their names, and the others may import from the packages.
        fs::write(site.join(format!("0-{:.8}.pth", crate::text::sha256(&listing))), listing)?;
        for file in self.start_up_files().filter(|file| is_old(file)) {
            let name = file.file_name().unwrap_or_default();
            // An earlier overlay wrote a file with such a name, and its paths are right as they are.
            let is_from_overlay = name.as_encoded_bytes().starts_with(b"0-");
            copy_rewriting(
                &file,
                &site.join(name),
                |text| if is_from_overlay { text.into() } else { redirect.text(text) },
            )?;
        }

        match &self.kind {
            Kind::Virtualenv(original) => overlay_virtualenv(original, folder, &is_old),
            Kind::Interpreter(interpreter) => self.overlay_interpreter(interpreter, folder),
        }
    }

    fn overlay_interpreter(&self, interpreter: &Path, folder: &Path) -> Result<()> {
        let bin = folder.join("bin");
        let home = interpreter.parent().unwrap_or(interpreter);
        fs::write(folder.join(CONFIG), format!("home = {}\ninclude-system-site-packages = false\n", home.display()))?;
        for name in ["python", "python3", &self.version] {
            symlink(interpreter, bin.join(name))?;
        }
        let script_folders = self.sites.iter().filter_map(|site| Some(site.ancestors().nth(3)?.join("bin")));
        for script in script_folders.flat_map(|folder| entries(&folder)) {
            let copy = bin.join(script.file_name());
            if !copy.exists() && is_started_by(&script.path(), interpreter) {
                let with_own_python = |text: &str| {
                    format!("#!{}\n{}", bin.join("python").display(), text.split_once('\n').unwrap_or_default().1)
                };
                copy_rewriting(&script.path(), &copy, with_own_python)?;
            }
        }
        Ok(())
    }
}

fn overlay_virtualenv(original: &Path, folder: &Path, is_old: &dyn Fn(&Path) -> bool) -> Result<()> {
    let moved = Redirect::new(original, folder, Vec::new());
    fs::copy(original.join(CONFIG), folder.join(CONFIG))?;
    for entry in entries(&original.join("bin")) {
        let copy = folder.join("bin").join(entry.file_name());
        let metadata = entry.metadata()?;
        let is_interpreter = entry.file_name().as_encoded_bytes().starts_with(b"python");
        if !is_interpreter && !is_old(&entry.path()) {
            continue;
        }
        if metadata.is_symlink() {
            symlink(moved.path(&fs::read_link(entry.path())?), copy)?;
        } else if metadata.is_file() && metadata.len() <= MAX_SCRIPT_BYTES {
            copy_rewriting(&entry.path(), &copy, |text| moved.text(text))?;
        } else {
            symlink(entry.path(), copy)?;
        }
    }
    // Packages find their data, such as Jupyter's templates, from the environment's folder.
    for name in ["share", "etc"].into_iter().filter(|name| original.join(name).is_dir()) {
        PackageCopier { work_tree: original, redirect: &moved }.copy(&original.join(name), &folder.join(name))?;
    }
    Ok(())
}

/// Reads the `direct_url.json` in which pip records where a package came from.
fn source_in_copy(dist_info: &Path, redirect: &Redirect) -> Option<PathBuf> {
    let origin: serde_json::Value = serde_json::from_slice(&fs::read(dist_info.join("direct_url.json")).ok()?).ok()?;
    let original = reqwest::Url::parse(origin["url"].as_str()?).ok()?.to_file_path().ok()?;
    let in_copy = redirect.path(&original);
    if in_copy == original || origin["dir_info"]["editable"] == true {
        return None;
    }
    [in_copy.join("src"), in_copy].into_iter().find(|folder| folder.is_dir())
}

/// Whether the script's `#!` line names `interpreter`.
fn is_started_by(script: &Path, interpreter: &Path) -> bool {
    if !script.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SCRIPT_BYTES) {
        return false;
    }
    let mut start = Vec::new();
    let _ = fs::File::open(script).and_then(|file| file.take(256).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let program = start.strip_prefix("#!").and_then(|line| line.split_whitespace().next());
    program.is_some_and(|program| Path::new(program).canonicalize().is_ok_and(|real| real == interpreter))
}
