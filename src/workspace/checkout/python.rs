//! Gives a copy a virtualenv of its own on top of the user's Python environment.
//!
//! It finds the user's packages where they are, so it is made in a moment. Its editable installs lead into the
//! copy, and what `pip install` adds stays in it.

use std::fs;
use std::io::{Read, Result};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::packages::copy_changed;
use super::redirect::Redirect;
use crate::workspace::{Dependency, changed_since};

const CONFIG: &str = "pyvenv.cfg";
const LARGEST_SCRIPT: u64 = 256 << 10;
/// Prints the interpreter, its version, and each folder of packages. It imports nothing that a project could shadow.
const DESCRIBE: &str = "import sys; print(sys.executable, 'python%d.%d' % sys.version_info[:2], \
    *[p for p in sys.path if p.endswith('-packages')], sep='\\n')";

pub struct Python {
    /// The folder on PATH by which it is found.
    pub found_in: PathBuf,
    kind: Kind,
    /// Such as `python3.12`.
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

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

impl Python {
    pub fn in_virtualenv(folder: &Path) -> Option<Python> {
        let lib = entries(&folder.join("lib")).find(|entry| entry.path().join("site-packages").is_dir())?;
        is_virtualenv(folder).then(|| Python {
            found_in: folder.join("bin"),
            kind: Kind::Virtualenv(folder.into()),
            version: lib.file_name().to_string_lossy().into_owned(),
            sites: vec![lib.path().join("site-packages")],
        })
    }

    /// The first on PATH that is not the work tree's. It is asked in `dir`, where pyenv may choose another version.
    pub fn outside(work_tree: &Path, dir: &Path) -> Option<Python> {
        let is_outside = |folder: &PathBuf| folder.canonicalize().is_ok_and(|real| !real.starts_with(work_tree));
        let path = std::env::var_os("PATH")?;
        let mut folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute()).filter(is_outside);
        let found_in = folders.find(|folder| folder.join("python3").is_file())?;
        if let Some(python) = found_in.parent().and_then(Python::in_virtualenv) {
            return Some(python);
        }
        let ask = duct::cmd(found_in.join("python3"), ["-E", "-c", DESCRIBE]).dir(dir).stdin_null().stderr_null();
        let answer = ask.read().ok()?;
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

    pub fn leads_into(&self, redirect: &Redirect) -> bool {
        self.start_up_files().flat_map(fs::read_to_string).any(|text| redirect.text(&text) != text)
            || self.installed_sources(redirect).next().is_some()
    }

    /// The copy's source folder of each package that `pip install .` has taken from the work tree. What it installed
    /// is the code as it once was.
    fn installed_sources(&self, redirect: &Redirect) -> impl Iterator<Item = PathBuf> {
        let records = self.sites.iter().flat_map(|site| entries(site));
        records.flat_map(|record| fs::read(record.path().join("direct_url.json"))).filter_map(|text| {
            let origin: serde_json::Value = serde_json::from_slice(&text).ok()?;
            let folder = reqwest::Url::parse(origin["url"].as_str()?).ok()?.to_file_path().ok()?;
            let own =
                Some(redirect.path(&folder)).filter(|own| *own != folder && origin["dir_info"]["editable"] != true)?;
            Some(if own.join("src").is_dir() { own.join("src") } else { own }).filter(|own| own.is_dir())
        })
    }

    /// Makes the virtualenv in `folder`. With a time, what was installed or changed since is left out.
    pub fn overlay(&self, folder: &Path, redirect: &Redirect, until: Option<Timestamp>) -> Result<()> {
        let is_old = |path: &Path| match (until, fs::symlink_metadata(path)) {
            (Some(time), Ok(about)) if about.is_dir() => !Dependency::is_newer(path, time),
            (Some(time), Ok(about)) => !changed_since(&about, time),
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
            let is_own = name.as_encoded_bytes().starts_with(b"0-");
            copy_changed(&file, &site.join(name), |text| if is_own { text.into() } else { redirect.text(text) })?;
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
            let own = bin.join(script.file_name());
            if !own.exists() && is_started_by(&script.path(), interpreter) {
                let with_own_python = |text: &str| {
                    format!("#!{}\n{}", bin.join("python").display(), text.split_once('\n').unwrap_or_default().1)
                };
                copy_changed(&script.path(), &own, with_own_python)?;
            }
        }
        Ok(())
    }
}

fn overlay_virtualenv(original: &Path, folder: &Path, is_old: &dyn Fn(&Path) -> bool) -> Result<()> {
    let moved = Redirect::new(original, folder, Vec::new());
    fs::copy(original.join(CONFIG), folder.join(CONFIG))?;
    for entry in entries(&original.join("bin")) {
        let own = folder.join("bin").join(entry.file_name());
        let about = entry.metadata()?;
        let is_interpreter = entry.file_name().as_encoded_bytes().starts_with(b"python");
        if !is_interpreter && !is_old(&entry.path()) {
            continue;
        }
        if about.is_symlink() {
            symlink(moved.path(&fs::read_link(entry.path())?), own)?;
        } else if about.is_file() && about.len() <= LARGEST_SCRIPT {
            copy_changed(&entry.path(), &own, |text| moved.text(text))?;
        } else {
            symlink(entry.path(), own)?;
        }
    }
    // Packages find their data, such as Jupyter's templates, from the environment's folder.
    for name in ["share", "etc"].into_iter().filter(|name| original.join(name).is_dir()) {
        super::packages::Packages { work_tree: original, redirect: &moved }
            .copy(&original.join(name), &folder.join(name))?;
    }
    Ok(())
}

fn is_started_by(script: &Path, interpreter: &Path) -> bool {
    let mut start = Vec::new();
    let is_small = script.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SCRIPT);
    let _ = is_small.then(|| fs::File::open(script).and_then(|file| file.take(256).read_to_end(&mut start)));
    let start = String::from_utf8_lossy(&start);
    let program = start.strip_prefix("#!").and_then(|line| line.split_whitespace().next());
    program.is_some_and(|program| Path::new(program).canonicalize().is_ok_and(|real| real == interpreter))
}
