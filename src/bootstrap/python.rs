//! Detects pytest or unittest, ruff and mypy, and whether they run under uv, Poetry, a virtual environment or none.

use std::path::PathBuf;

use super::detector::Detector;

const SETTINGS_FILES: [&str; 5] = ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini", ".pre-commit-config.yaml"];
const MAX_TEST_FOLDERS: usize = 20;
const MAX_TEST_FILES: usize = 50;

struct PythonProject {
    /// The files that may mention a tool.
    settings: Vec<SettingsFile>,
    /// The names of files such as `requirements-dev.txt`.
    requirements: Vec<String>,
    manager: Option<PackageManager>,
    /// The folder of the virtual environment.
    venv: Option<&'static str>,
}

struct SettingsFile {
    name: String,
    text: String,
}

struct PackageManager {
    /// `uv` or `poetry`.
    name: &'static str,
    lockfile_text: String,
}

pub fn detect(detector: &mut Detector) {
    let names = detector.list("");
    let requirements: Vec<String> =
        names.iter().filter(|name| name.contains("requirements") && name.ends_with(".txt")).cloned().collect();
    let tests = test_files(detector);
    let is_python = !tests.is_empty()
        || !requirements.is_empty()
        || detector.exists("pyproject.toml")
        || names.iter().any(|name| name.ends_with(".py"));
    if !is_python {
        return;
    }
    let project = PythonProject::read(detector, requirements);
    project.detect_tests(detector, &tests);
    project.detect_ruff(detector);
    project.detect_mypy(detector);
    project.detect_setup(detector);
}

/// The test files near the top of the project, which is where a test runner that is started there finds them.
fn test_files(detector: &Detector) -> Vec<String> {
    let mut folders = vec![".".to_owned()];
    for top in ["tests", "test"] {
        folders.push(top.to_owned());
        let subfolders = detector.list(top).into_iter().filter(|name| !name.contains('.'));
        folders.extend(subfolders.take(MAX_TEST_FOLDERS).map(|name| format!("{top}/{name}")));
    }
    let mut files = Vec::new();
    for folder in folders {
        for name in detector.list(&folder) {
            if (name.starts_with("test") && name.ends_with(".py")) || name.ends_with("_test.py") {
                files.push(format!("{folder}/{name}"));
            }
        }
    }
    files.truncate(MAX_TEST_FILES);
    files
}

fn has_src_layout(detector: &Detector) -> bool {
    let is_module = |name: &String| name.ends_with(".py") || detector.exists(&format!("src/{name}/__init__.py"));
    detector.list("src").iter().any(is_module)
}

/// Whether `unittest discover` would find the file, and run every test in it.
fn suits_unittest(detector: &Detector, path: &str) -> bool {
    let text = detector.read(path);
    let has_only_test_cases = text.contains("TestCase") && !text.contains("pytest") && !text.contains("\ndef test");
    let is_discovered = path.matches('/').count() == 1 && !path.ends_with("_test.py");
    has_only_test_cases && is_discovered
}

/// Whether the `pytest` on PATH belongs to another Python than the `python3` on PATH, as it does under pipx.
fn is_pytest_installed_apart() -> bool {
    folder_on_path("pytest").is_some_and(|folder| Some(folder) != folder_on_path("python3"))
}

fn folder_on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).find(|folder| folder.join(program).is_file())
}

impl PythonProject {
    fn read(detector: &Detector, requirements: Vec<String>) -> Self {
        let mut settings = Vec::new();
        for name in SETTINGS_FILES.into_iter().chain(requirements.iter().map(String::as_str)) {
            if detector.exists(name) {
                settings.push(SettingsFile { name: name.to_owned(), text: detector.read(name) });
            }
        }
        let manager = ["uv", "poetry"].into_iter().find(|name| detector.exists(&format!("{name}.lock")));
        PythonProject {
            settings,
            requirements,
            manager: manager.map(|name| PackageManager { name, lockfile_text: detector.read(format!("{name}.lock")) }),
            venv: [".venv", "venv"].into_iter().find(|venv| detector.exists(&format!("{venv}/bin/python"))),
        }
    }

    /// Where a tool is mentioned: by a settings file of its own, in another one, or else in the objective.
    fn find_mention(&self, detector: &Detector, tool: &str, own_files: &[&str]) -> Option<String> {
        let mentions_tool =
            |text: &str| text.split(|c: char| !c.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case(tool));
        if let Some(file) = own_files.iter().find(|file| detector.exists(file)) {
            Some((*file).to_owned())
        } else if let Some(file) = self.settings.iter().find(|file| mentions_tool(&file.text)) {
            Some(file.name.clone())
        } else if mentions_tool(detector.objective) {
            Some("the objective".to_owned())
        } else {
            None
        }
    }

    fn python(&self) -> String {
        match (&self.manager, self.venv) {
            (Some(manager), _) => format!("{} run python", manager.name),
            (None, Some(venv)) => format!("{venv}/bin/python"),
            (None, None) => "python3".to_owned(),
        }
    }

    fn venv_with(&self, detector: &Detector, tool: &str) -> Option<&'static str> {
        self.venv.filter(|venv| detector.exists(&format!("{venv}/bin/{tool}")))
    }

    /// The command that starts the project's own copy of a tool if it has one, and else the one on PATH.
    fn launcher(&self, detector: &Detector, tool: &str) -> String {
        if let Some(manager) = &self.manager
            && manager.lockfile_text.contains(&format!("name = \"{tool}\""))
        {
            format!("{} run {tool}", manager.name)
        } else if let Some(venv) = self.venv_with(detector, tool) {
            // The scripts in a venv have its path written into them, so they would not work in a copy.
            format!("{venv}/bin/python -m {tool}")
        } else {
            tool.to_owned()
        }
    }

    fn detect_tests(&self, detector: &mut Detector, tests: &[String]) {
        let pytest_mention = self.find_mention(detector, "pytest", &["pytest.ini", "conftest.py", "tests/conftest.py"]);
        let is_unittest = pytest_mention.is_none() && tests.iter().all(|path| suits_unittest(detector, path));
        let first_test = tests.first().map(|path| path.trim_start_matches("./").to_owned());
        let Some(source) = pytest_mention.or(first_test) else { return };
        // The tree's own sources must win over a copy that is installed.
        let python_path = if has_src_layout(detector) && self.manager.is_none() { "PYTHONPATH=src " } else { "" };

        if is_unittest {
            let unittest = format!("{python_path}{} -m unittest", self.python());
            let mut command = format!("{unittest} discover -v");
            // Discovery enters only those folders that are packages.
            if let Some((folder, _)) = source.split_once('/')
                && !detector.exists(&format!("{folder}/__init__.py"))
            {
                command += &format!(" -s {folder}");
            }
            detector.add_check("test", "unittest", command, &source).launched_by(unittest);
            return;
        }
        // `python -m` is preferred, as it also makes the project's top folder importable.
        let command = match self.launcher(detector, "pytest").as_str() {
            "pytest" if !is_pytest_installed_apart() => format!("{python_path}python3 -m pytest"),
            "pytest" if python_path.is_empty() => "PYTHONPATH=. pytest".to_owned(),
            launcher => format!("{python_path}{}", launcher.replace("run pytest", "run python -m pytest")),
        };
        detector.add_check("test", "pytest", &command, &source).launched_by(command);
    }

    fn detect_ruff(&self, detector: &mut Detector) {
        let Some(source) = self.find_mention(detector, "ruff", &["ruff.toml", ".ruff.toml"]) else { return };
        let ruff = self.launcher(detector, "ruff");
        // `uv run` may install packages, which no two checks should do at once.
        let can_run_in_parallel = !ruff.starts_with("uv ");
        let lint = detector.add_check("lint", "ruff check", format!("{ruff} check ."), &source);
        lint.fixed_by(format!("{ruff} check --fix .")).launched_by(format!("{ruff} check"));
        lint.check.parallel = can_run_in_parallel;

        let mentions_formatter = |text: &str| {
            ["ruff.format", "ruff-format", "ruff format", "[format]"].iter().any(|sign| text.contains(sign))
        };
        let uses_formatter = self.settings.iter().any(|file| mentions_formatter(&file.text))
            || mentions_formatter(&detector.read(&source))
            || mentions_formatter(detector.objective);
        if uses_formatter {
            let format = detector.add_check("format", "ruff format", format!("{ruff} format --check ."), &source);
            format.fixed_by(format!("{ruff} format .")).launched_by(format!("{ruff} format"));
            format.check.parallel = can_run_in_parallel;
        }
    }

    fn detect_mypy(&self, detector: &mut Detector) {
        let Some(source) = self.find_mention(detector, "mypy", &["mypy.ini", ".mypy.ini"]) else { return };
        let mypy = self.launcher(detector, "mypy");
        let settings = detector.read(&source);
        let section = settings.split_once("mypy]").map_or("", |(_, rest)| rest.split("\n[").next().unwrap_or(rest));
        let settings_name_files = section.lines().any(|line| line.starts_with("files") || line.starts_with("packages"));
        let command = if settings_name_files {
            mypy.clone()
        } else if has_src_layout(detector) {
            format!("{mypy} src")
        } else {
            format!("{mypy} .")
        };
        detector.add_check("typecheck", "mypy", command, &source).launched_by(mypy);
    }

    fn detect_setup(&self, detector: &mut Detector) {
        let manifest = detector.read("pyproject.toml");
        match self.manager.as_ref().map(|manager| manager.name) {
            Some("uv") if detector.is_in_clean_checkout("uv.lock") => {
                let extras = if has_installable_extras(&manifest) { " --all-extras" } else { "" };
                detector.add_setup(format!("uv sync --locked{extras}"), Some("uv.lock"));
            }
            Some("uv") => detector.add_setup("uv sync", None),
            Some(_) => {
                let lockfile = Some("poetry.lock").filter(|name| detector.is_in_clean_checkout(name));
                detector.add_setup("poetry install --no-interaction", lockfile);
            }
            None => {
                let packages = self.pip_arguments(detector, &manifest).join(" ");
                if !packages.is_empty() {
                    let venv = self.venv.unwrap_or(".venv");
                    let command = format!("python3 -m venv {venv} && {venv}/bin/python -m pip install -q {packages}");
                    detector.add_setup(command, None);
                }
            }
        }
    }

    fn pip_arguments(&self, detector: &Detector, manifest: &str) -> Vec<String> {
        let mut arguments = Vec::new();
        for name in &self.requirements {
            let needs_no_quotes = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            if needs_no_quotes && !name.contains("doc") {
                arguments.push(format!("-r ./{name}"));
            }
        }
        if manifest.contains("[project]") || detector.exists("setup.py") {
            arguments.push(if has_installable_extras(manifest) { "-e '.[dev,test]'" } else { "-e ." }.to_owned());
        }
        // The checks may take a tool from the venv that is declared nowhere.
        for tool in ["pytest", "ruff", "mypy"] {
            if self.venv_with(detector, tool).is_some() {
                arguments.push(tool.to_owned());
            }
        }
        arguments
    }
}

/// Whether `pyproject.toml` has extras, and none that conflict with each other.
fn has_installable_extras(manifest: &str) -> bool {
    manifest.contains("[project.optional-dependencies]") && !manifest.contains("conflicts")
}
