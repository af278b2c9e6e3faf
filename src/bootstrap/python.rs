//! Python projects: pytest or unittest, ruff and mypy, under uv, Poetry, a `.venv` or nothing.

use std::path::PathBuf;

use super::Survey;

const SETTINGS: [&str; 5] = ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini", ".pre-commit-config.yaml"];

struct Python {
    /// The name and text of each file that may mention a tool.
    files: Vec<(String, String)>,
    /// `uv` or `poetry`, with its lockfile's text.
    manager: Option<(&'static str, String)>,
    venv: Option<&'static str>,
}

pub fn detect(survey: &mut Survey) {
    let names = survey.list("");
    let requirements: Vec<&String> =
        names.iter().filter(|name| name.contains("requirements") && name.ends_with(".txt")).collect();
    let files =
        SETTINGS.into_iter().chain(requirements.iter().map(|name| name.as_str())).filter(|name| survey.has(name));
    let lock = |manager| {
        Some((manager, survey.read(format!("{manager}.lock")))).filter(|_| survey.has(&format!("{manager}.lock")))
    };
    let python = Python {
        files: files.map(|name| (name.to_owned(), survey.read(name))).collect(),
        manager: lock("uv").or_else(|| lock("poetry")),
        venv: [".venv", "venv"].into_iter().find(|venv| survey.has(&format!("{venv}/bin/python"))),
    };
    let tests = test_files(survey);
    if tests.is_empty()
        && !survey.has("pyproject.toml")
        && !names.iter().any(|name| name.ends_with(".py"))
        && requirements.is_empty()
    {
        return;
    }
    python.tests(survey, &tests);
    if let Some(source) = python.mention(survey, "ruff", &["ruff.toml", ".ruff.toml"]) {
        let ruff = python.launcher(survey, "ruff");
        let lint = survey.add("lint", "ruff check", format!("{ruff} check ."), &source);
        lint.fixed_by(format!("{ruff} check --fix .")).launcher = Some(format!("{ruff} check"));
        // `uv run` may install packages, which no two checks should do at once.
        lint.check.parallel = !ruff.starts_with("uv ");
        let formats = |text: &str| {
            ["ruff.format", "ruff-format", "ruff format", "[format]"].iter().any(|sign| text.contains(sign))
        };
        if python.files.iter().any(|(_, text)| formats(text))
            || formats(&survey.read(&source))
            || formats(survey.objective)
        {
            let format = survey.add("format", "ruff format", format!("{ruff} format --check ."), &source);
            format.fixed_by(format!("{ruff} format .")).launcher = Some(format!("{ruff} format"));
            format.check.parallel = !ruff.starts_with("uv ");
        }
    }
    if let Some(source) = python.mention(survey, "mypy", &["mypy.ini", ".mypy.ini"]) {
        let mypy = python.launcher(survey, "mypy");
        let text = survey.read(&source);
        let section = text.split_once("mypy]").map_or("", |(_, rest)| rest.split("\n[").next().unwrap_or(rest));
        let names_files = section.lines().any(|line| line.starts_with("files") || line.starts_with("packages"));
        let target = if names_files {
            ""
        } else if has_src(survey) {
            " src"
        } else {
            " ."
        };
        survey.add("typecheck", "mypy", format!("{mypy}{target}"), &source).launcher = Some(mypy.clone());
    }
    python.setup(survey, &requirements);
}

/// Near the top of the project, where a runner started there finds them.
fn test_files(survey: &Survey) -> Vec<String> {
    let mut folders = vec![".".to_owned()];
    for top in ["tests", "test"] {
        folders.push(top.to_owned());
        folders.extend(
            survey.list(top).iter().filter(|name| !name.contains('.')).take(20).map(|name| format!("{top}/{name}")),
        );
    }
    let is_test = |name: &String| name.starts_with("test") && name.ends_with(".py") || name.ends_with("_test.py");
    let files = folders
        .iter()
        .flat_map(|folder| survey.list(folder).into_iter().filter(is_test).map(move |name| format!("{folder}/{name}")));
    files.take(50).collect()
}

fn has_src(survey: &Survey) -> bool {
    survey.list("src").iter().any(|name| name.ends_with(".py") || survey.has(&format!("src/{name}/__init__.py")))
}

fn folder_on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).find(|folder| folder.join(program).is_file())
}

impl Python {
    /// Where the project, or else the objective, names this tool.
    fn mention(&self, survey: &Survey, tool: &str, own_files: &[&str]) -> Option<String> {
        let names = |text: &str| text.split(|c: char| !c.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case(tool));
        let own = own_files.iter().find(|file| survey.has(file)).map(|file| (*file).to_owned());
        own.or_else(|| self.files.iter().find(|(_, text)| names(text)).map(|(name, _)| name.clone()))
            .or_else(|| names(survey.objective).then(|| "the objective".to_owned()))
    }

    /// The project's own copy of a tool, if it has one. A venv's scripts hold its old path, so they go through `python -m`.
    fn launcher(&self, survey: &Survey, tool: &str) -> String {
        match (&self.manager, self.venv) {
            (Some((manager, lock)), _) if tool == "python" || lock.contains(&format!("name = \"{tool}\"")) => {
                format!("{manager} run {tool}")
            }
            (_, Some(venv)) if tool == "python" => format!("{venv}/bin/python"),
            (_, Some(venv)) if survey.has(&format!("{venv}/bin/{tool}")) => format!("{venv}/bin/python -m {tool}"),
            _ if tool == "python" => "python3".to_owned(),
            _ => tool.to_owned(),
        }
    }

    fn tests(&self, survey: &mut Survey, tests: &[String]) {
        let named = self.mention(survey, "pytest", &["pytest.ini", "conftest.py", "tests/conftest.py"]);
        let is_unittest = |path: &String| {
            let text = survey.read(path);
            text.contains("TestCase")
                && !text.contains("pytest")
                && !text.contains("\ndef test")
                && path.matches('/').count() == 1
                && !path.ends_with("_test.py")
        };
        let first = tests.first().map(|path| path.trim_start_matches("./").to_owned());
        let Some(source) = named.clone().or(first) else { return };
        // The tree's own sources must win over a copy that is installed.
        let path = if has_src(survey) && self.manager.is_none() { "PYTHONPATH=src " } else { "" };
        if named.is_none() && tests.iter().all(is_unittest) {
            let folder = source
                .split_once('/')
                .map(|(folder, _)| folder)
                .filter(|folder| !survey.has(&format!("{folder}/__init__.py")));
            let start = folder.map(|folder| format!(" -s {folder}")).unwrap_or_default();
            let unittest = format!("{path}{} -m unittest", self.launcher(survey, "python"));
            survey.add("test", "unittest", format!("{unittest} discover -v{start}"), &source).launcher =
                Some(unittest.clone());
            return;
        }
        let command = match self.launcher(survey, "pytest").as_str() {
            // `python -m` also makes the project's top folder importable.
            "pytest" if folder_on_path("pytest").is_none_or(|folder| Some(folder) == folder_on_path("python3")) => {
                format!("{path}python3 -m pytest")
            }
            "pytest" if path.is_empty() => "PYTHONPATH=. pytest".to_owned(),
            own => format!("{path}{}", own.replace("run pytest", "run python -m pytest")),
        };
        survey.add("test", "pytest", &command, &source).launcher = Some(command.clone());
    }

    fn setup(&self, survey: &mut Survey, requirements: &[&String]) {
        let manifest = survey.read("pyproject.toml");
        let has_extras = manifest.contains("[project.optional-dependencies]") && !manifest.contains("conflicts");
        match (&self.manager, self.venv) {
            (Some(("uv", _)), _) if !survey.ships("uv.lock") => survey.add_setup("uv sync", None),
            (Some(("uv", _)), _) => survey.add_setup(
                format!("uv sync --locked{}", if has_extras { " --all-extras" } else { "" }),
                Some("uv.lock"),
            ),
            (Some(_), _) => survey
                .add_setup("poetry install --no-interaction", survey.ships("poetry.lock").then_some("poetry.lock")),
            (None, venv) => {
                let is_plain = |name: &&&String| {
                    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) && !name.contains("doc")
                };
                let mut wanted: Vec<String> =
                    requirements.iter().filter(is_plain).map(|name| format!("-r ./{name}")).collect();
                if manifest.contains("[project]") || survey.has("setup.py") {
                    wanted.push(if has_extras { "-e '.[dev,test]'" } else { "-e ." }.to_owned());
                }
                // The tools that the checks take from the venv need not be declared anywhere.
                let in_venv = |tool: &&str| venv.is_some_and(|venv| survey.has(&format!("{venv}/bin/{tool}")));
                wanted.extend(["pytest", "ruff", "mypy"].into_iter().filter(in_venv).map(str::to_owned));
                let venv = venv.unwrap_or(".venv");
                if !wanted.is_empty() {
                    survey.add_setup(
                        format!("python3 -m venv {venv} && {venv}/bin/python -m pip install -q {}", wanted.join(" ")),
                        None,
                    );
                }
            }
        }
    }
}
