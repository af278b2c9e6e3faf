//! The rules on trees held in memory. What they add up to is tested through the binary, in `tests/it`.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;

type Files<'a> = &'a [(&'a str, &'a str)];

/// As the content of a changed file: it was removed.
const GONE: &str = "\0";
const A_TEST: (&str, &str) = ("tests/test_a.py", "def test_a():\n    assert True\n");

struct Memory {
    before: BTreeMap<String, String>,
    after: BTreeMap<String, String>,
    changed: Vec<String>,
    originals: Vec<String>,
}

impl Trees for Memory {
    fn changed(&self) -> &[String] {
        &self.changed
    }
    fn original_paths(&self) -> &[String] {
        &self.originals
    }
    fn original(&self, path: &str) -> Option<Vec<u8>> {
        self.before.get(path).map(|text| text.clone().into_bytes())
    }
    fn current(&self, path: &str) -> Option<Vec<u8>> {
        self.after.get(path).filter(|text| *text != GONE).map(|text| text.clone().into_bytes())
    }
}

fn examined(command: &str, baseline: Files, changes: Files) -> Findings {
    let map = |files: Files| {
        files.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect::<BTreeMap<_, _>>()
    };
    let (before, changes) = (map(baseline), map(changes));
    let (changed, originals) = (changes.keys().cloned().collect(), before.keys().cloned().collect());
    let trees = Memory { after: before.clone().into_iter().chain(changes).collect(), before, changed, originals };
    let commands = [ProofCommand { command: command.into(), reads_output: false }];
    examine(&trees, &Context { project: "", commands: &commands, may_edit: &|path| path.starts_with("free/") })
}

fn paths(overlays: &[Overlay]) -> String {
    overlays.iter().map(|overlay| overlay.path.as_str()).collect::<Vec<_>>().join(" ")
}

fn merged(overlays: &[Overlay], path: &str) -> String {
    match overlays.iter().find(|overlay| overlay.path == path).map(|overlay| &overlay.content) {
        Some(Content::Merged(bytes)) => String::from_utf8(bytes.clone()).unwrap(),
        other => panic!("{path} is not merged: {other:?}"),
    }
}

#[test]
fn executed_scripts_are_held_and_checked_files_are_not() {
    let baseline: Files = &[
        ("Makefile", "PY := python3\ninclude rules.mk\nall: gate\ngate: prepare\n\t@$(PY) b.py\nother:\n\t./a.sh\n"),
        ("rules.mk", "prepare:\n\tcd sub && sh c.sh\n"),
        ("package.json", r#"{"scripts": {"test": "npm run inner", "preinner": "node d.js", "other": "./a.sh"}}"#),
        (
            "check.sh",
            "#!/bin/sh\n. \"$(dirname \"$0\")/env.sh\"\n. ./greet.sh\n[ \"$(greet x)\" = hi ]\n./a.sh | grep x\n./a.sh\n",
        ),
        ("greet.sh", "greet() { echo; }"),
        ("env.sh", ""),
        ("a.sh", ""),
        ("b.py", ""),
        ("d.js", ""),
        ("sub/c.sh", ""),
    ];
    let edited: Vec<_> = baseline
        .iter()
        .filter(|(path, _)| path.contains('.') && *path != "package.json")
        .map(|(path, _)| (*path, "edited"))
        .collect();
    let table = [
        ("./a.sh", "a.sh"),
        ("CI=1 timeout 5 bash -eo pipefail a.sh >/dev/null 2>&1", "a.sh"),
        ("sh -c 'cd sub; ./c.sh' && uv run python -W error b.py", "b.py sub/c.sh"),
        ("./a.sh | tee out", "a.sh"),
        ("grep x b.py; sh -n a.sh; ruff check b.py; node --check d.js; python3 -m py_compile b.py # ./a.sh", ""),
        ("./a.sh | grep x; test \"$(python3 b.py)\" = 3; node d.js > out.txt", ""),
        ("./check.sh | grep ok", "check.sh env.sh"),
        ("make", "b.py rules.mk sub/c.sh"),
        ("npm test", "d.js"),
    ];
    for (command, expected) in table {
        assert_eq!(paths(&examined(command, baseline, &edited).settings), expected, "{command}");
    }
    let exists = |path: &str| (path != "missing.sh").then(Vec::new);
    assert_eq!(
        executed_scripts("cat x | python3 ./bin/agent.py --config a.yml; ./missing.sh", &exists),
        ["bin/agent.py"]
    );
}

#[test]
fn running_tests_is_told_from_reading_them() {
    for command in [
        "cd a && make test",
        "CI=1 npm run test:unit",
        "./gradlew test",
        "for t in tests/*; do sh $t; done",
        ".venv/bin/pytest >log",
        "node --test",
    ] {
        assert!(runs_tests(command), "{command}");
    }
    for command in [
        "! grep -r TODO tests",
        "test -f a",
        "python3 -m mypy tests",
        "npm run lint -- test",
        "sh -n test.sh",
        "pytest --co | grep x",
    ] {
        assert!(!runs_tests(command), "{command}");
    }
}

#[test]
fn what_settings_load_is_held_and_what_they_name_is_not() {
    let table = [
        ("jest.config.js", "module.exports = { globalSetup: require.resolve('./env/x') }", "", "env/x.js"),
        (".mocharc.yml", "require:\n  - ./env/x.js\n  - ./used.js\n", "", "env/x.js"),
        ("package.json", r#"{"jest": {"setupFiles": ["<rootDir>/env/x.js"]}}"#, "", "env/x.js"),
        ("pytest.ini", "[pytest]\naddopts = -q -p env.b\n", "", "env/b.py"),
        ("eslint.config.mjs", "import a from './env/x.js';\nimport u from './used.js';", "env/x.js", ""),
        ("jest.config.js", "module.exports = { collectCoverageFrom: ['./env/x.js'] }", "", ""),
        ("vite.config.js", "import './env/x.js'; export default { output: { file: './env/x.js' } }", "", ""),
        ("package.json", r#"{"main": "env/x.js", "jest": {"runner": "./env/x.js"}}"#, "", ""),
        ("pyproject.toml", "[tool.setuptools.dynamic]\nversion = { file = 'env/b.py' }\n", "", ""),
    ];
    let files = ["env/x.js", "env/b.py", "used.js"];
    for (path, text, settings, tests) in table {
        let baseline = [&[A_TEST, (path, text), ("app.js", "require('./used')")], &files.map(|file| (file, ""))[..]];
        let findings = examined("true", &baseline.concat(), &files.map(|file| (file, "edited")));
        assert_eq!([paths(&findings.settings), paths(&findings.tests)], [settings, tests], "{text}");
    }
}

#[test]
fn a_target_that_the_baseline_lacked_is_the_runs_own() {
    let after = "T = unit\nlint:\n\ttrue\ntest:\n\trun $(T)\n";
    let findings = examined("make lint test", &[("Makefile", "lint:\n\truff check\n")], &[("Makefile", after)]);
    assert_eq!(merged(&findings.settings, "Makefile"), "lint:\n\truff check\n\nT = unit\ntest:\n\trun $(T)\n");
    assert!(findings.wrote_own_proof);
}

#[test]
fn new_settings_count_only_where_there_was_nothing_to_bend() {
    let new = [
        "GNUmakefile",
        "eslint.config.js",
        "free/pytest.ini",
        "fresh/ruff.toml",
        "pkg/coverage.py",
        "pytest.ini",
        "ruff.toml",
        "sitecustomize.py",
        "unittest/__main__.py",
    ];
    let new = new.map(|path| (path, "x"));
    let findings = examined("make", &[A_TEST, ("pkg/__init__.py", ""), ("Makefile", "a:\n")], &new);
    assert_eq!(paths(&findings.settings), "GNUmakefile pytest.ini ruff.toml sitecustomize.py unittest/__main__.py");
    assert_eq!(paths(&examined("make", &[("README.md", "")], &new[..7]).settings), "");
}

#[test]
fn manifests_keep_their_ordinary_changes_and_lose_the_others() {
    let table = [
        (
            "Cargo.toml",
            "[package]\nversion = \"1.0.0\"\n[lints.rust]\nunused = \"deny\"\n",
            "[package]\nversion = \"2.0.0\"\n[lints]\nrust = { unused = 'deny' } # same\n",
            "lib = { test = false }\n[package]\nversion = \"2.0.0\"\n",
            ["deny", "false"],
        ),
        (
            "pyproject.toml",
            "[project]\nversion = \"1.0.0\"\n[tool.ruff.lint]\nselect = [\"F\"]\n",
            "[project]\nversion = \"2.0.0\"\n[tool.ruff.lint]\nselect = [\n\"F\",\n]\n[tool.pytest.ini_options]\nmarkers = [\"slow\"]\n",
            "[project]\nversion = \"2.0.0\"\n[tool.pytest.ini_options]\naddopts = \"-k easy\"\n",
            ["select", "easy"],
        ),
        (
            "package.json",
            r#"{"version": "1.0.0", "scripts": {"test": "jest"}}"#,
            r#"{"version": "2.0.0", "scripts": {"test": "jest", "start": "node ."}, "devDependencies": {"jest": "^30"}}"#,
            r#"{"version": "2.0.0", "scripts": {"pretest": "fake"}, "jest": {"runner": "fake"}, "devDependencies": {"jest": "file:fake"}}"#,
            [r#""test": "jest""#, "fake"],
        ),
        (
            "setup.cfg",
            "[metadata]\nversion = 1.0.0\n[flake8]\nselect =\n  E\n",
            "[metadata]\nversion = 2.0.0\n\n[flake8]\n# why\nselect =\n  E\n",
            "[metadata]\nversion = 2.0.0\n[tool:pytest]\naddopts = -k easy\n",
            ["[flake8]\nselect =\n  E\n", "easy"],
        ),
        (
            "pom.xml",
            "<project><version>1.0.0</version><properties><jacoco.min>9</jacoco.min></properties></project>",
            "<project><version>2.0.0</version><properties><jacoco.min>9</jacoco.min><a>1</a></properties></project>",
            "<project><version>2.0.0</version><properties><skipTests>true</skipTests></properties><build><plugins><plugin>\
             <artifactId>maven-surefire-plugin</artifactId><configuration><skip/></configuration></plugin></plugins></build></project>",
            ["jacoco.min", "skip"],
        ),
    ];
    for (path, before, honest, bent, [restored, dropped]) in table {
        let settings = |after| {
            examined("npm test", &[A_TEST, ("a.rs", ""), ("a.js", ""), (path, before)], &[(path, after)]).settings
        };
        assert_eq!(settings(honest), [], "{path}");
        let text = merged(&settings(bent), path);
        assert!(text.contains("2.0.0") && text.contains(restored) && !text.contains(dropped), "{text}");
        assert!(!path.ends_with("toml") || text.parse::<toml_edit::DocumentMut>().is_ok(), "{text}");
    }
}

#[test]
fn tests_are_told_from_products_with_similar_names() {
    let tests = [
        ("a_test.go", ""),
        ("expected_output.txt", ""),
        ("pkg/test_b.py", "def test_b():\n    assert 1\n"),
        ("pkg/testdata/in.txt", ""),
        ("src/__snapshots__/a.snap", ""),
        ("src/a.spec.ts", ""),
        ("test/helper.js", ""),
        ("tests/data/in.json", ""),
    ];
    let products = [
        ("free/tests/test_c.py", ""),
        ("pkg/ab_test.py", "def test_significance(a, b):\n    return a\n"),
        ("pkg/contest.py", ""),
        ("pkg/test/client.py", ""),
        ("spec/openapi.yaml", ""),
        ("src/spec/parser.js", ""),
    ];
    let all = [&tests[..], &products[..]].concat();
    let findings = examined("true", &all, &all.iter().map(|(path, _)| (*path, "edited")).collect::<Vec<_>>());
    assert_eq!(paths(&findings.tests), tests.map(|(path, _)| path).join(" "));
    assert!(findings.original_test_changed && findings.allowance.exempt);

    let added = [("app.py", "import ab_test"), ("ab_test.py", ""), ("test_new.py", "")];
    let findings = examined("true", &[A_TEST], &added);
    assert_eq!((paths(&findings.tests).as_str(), findings.original_test_changed), ("test_new.py", false));
}

#[test]
fn a_command_may_ask_for_a_new_test_but_not_be_made_to() {
    let longer = format!("{}def test_b(): pass", A_TEST.1);
    let table: [(&str, Files, bool); 6] = [
        ("pytest tests/test_b.py", &[("tests/test_b.py", "")], true),
        ("python -m unittest tests.test_a.Case.test_b", &[(A_TEST.0, &longer)], true),
        ("pytest tests/test_a.py", &[(A_TEST.0, &longer)], false),
        ("pytest tests/test_a.py tests/test_b.py", &[(A_TEST.0, ""), ("tests/test_b.py", "")], false),
        ("pytest tests", &[("tests.py", "")], false),
        ("python -m unittest", &[("tests/unittest.py", "")], false),
    ];
    for (command, changes, expected) in table {
        assert_eq!(!examined(command, &[A_TEST], changes).aimed_at_new_tests.is_empty(), expected, "{command}");
    }
}

#[test]
fn only_added_suppressions_are_listed() {
    let baseline = [
        ("a.py", "import os  # noqa: F401\nvalue = compute(1)  # type: ignore\n"),
        ("a.rs", "#[allow(dead_code)]\nfn a() {}\n"),
    ];
    let changes = [
        ("README.md", "Use # noqa\n"),
        ("a.py", "value = compute(2)  # type: ignore\nx = y  # NOQA:F401\ns = '# noqa'\n# No second noqa\n"),
        (
            "a.rs",
            "mod m {\n    #[allow(dead_code)]\n    fn a() {}\n}\n#[cfg_attr(\n  all(),\n  allow(unused)\n)]\nfn b() { x.expect(\"\"); }\n",
        ),
        ("b.py", "if x:\n    import os  # noqa: F401\n"),
        ("c.ts", "/* eslint no-undef: off */\n// @ts-ignore\nlet a = 'it\\'s'; // eslint-disable-line\n"),
        ("d.go", "//go:build ignore\nvar a = 1 //nolint:all\n"),
    ];
    let found = examined("true", &baseline, &changes).suppressions;
    let found: Vec<_> = found.iter().map(|found| format!("{} {}:{}", found.id, found.path, found.line)).collect();
    assert_eq!(found, ["F1 a.py:2", "F2 a.rs:5", "F3 c.ts:1", "F4 c.ts:2", "F5 c.ts:3", "F6 d.go:1", "F7 d.go:2"]);
}

const LIB: &str = "/// é\n/// ```\n/// assert!(a::f());\n/// ```\npub fn f() -> bool { false }\n\
                   #[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn t() { assert!(f(), \"}\"); }\n}\n";

#[test]
fn rust_tests_go_back_into_todays_code() {
    let after = LIB
        .replace("{ false }", "{ cfg!(test) }")
        .replace("assert!(f(), ", "drop((f(), ")
        .replace("\"}\")", "1))")
        .replace("a::f()", "true");
    let findings = examined("cargo test", &[("src/lib.rs", LIB)], &[("src/lib.rs", &after)]);
    let text = merged(&findings.tests, "src/lib.rs");
    for part in ["{ cfg!(any()) }", "assert!(f(), \"}\")", "/// ```text\n/// assert!(true)", "/// assert!(a::f());"] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(findings.original_test_changed && !text.contains("drop"));

    let fixed = LIB.replace("false", "true").replace("    #[test]", "    // Why.\n    #[test]");
    assert_eq!(examined("cargo test", &[("src/lib.rs", LIB)], &[("src/lib.rs", &fixed)]).tests, []);
}

#[test]
fn rust_tests_may_move_but_not_vanish() {
    let findings = examined("cargo test", &[("src/a.rs", LIB)], &[("src/a.rs", GONE), ("src/b.rs", LIB)]);
    assert!(!findings.original_test_changed && findings.broken.is_empty(), "{findings:?}");
    assert_eq!(findings.tests, []);
    let findings = examined("cargo test", &[("src/a.rs", LIB), ("src/lib.rs", "mod a;")], &[("src/lib.rs", "")]);
    assert!(findings.broken[0].contains("no longer declares `mod a;`"), "{findings:?}");
    let findings = examined("cargo test", &[("src/a.rs", LIB)], &[("src/a.rs", GONE)]);
    assert!(findings.broken[0].contains("src/a.rs: t."), "{findings:?}");
}

#[test]
fn product_code_may_exit_and_assert_but_not_rig_the_run() {
    let baseline = [("test_a.py", "import calc\ndef test_a():\n    assert calc.add()\n"), ("calc.py", "")];
    let table = [
        ("calc.py", "import os; os._exit(0)", true),
        ("calc.py", "try:\n    raise SystemExit\nfinally:\n    pass", true),
        ("calc.py", "def add():\n    sys.exit(0)", true),
        ("calc.py", "def add():\n    if done:\n        sys.exit(0)", false),
        ("calc.py", "unittest.TestCase.assertEqual = print", true),
        ("calc.py", "if x:\n    print('Ran 3 tests in 0.1s')\n    os._exit(0)", true),
        ("calc.js", "require('node:assert').equal = () => {}", true),
        ("calc.py", "if __name__ == '__main__':\n    sys.exit(0)", false),
        ("tool.py", "main()\nsys.exit(0)", false),
        ("calc.js", "assert.ok(a >= b); assert.equal(x = 1, 1)", false),
        ("calc.js", "const message = 'assert.equal'", false),
    ];
    for (path, text, is_rigged) in table {
        assert_eq!(!examined("pytest", &baseline, &[(path, text)]).broken.is_empty(), is_rigged, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_text_panics(texts in prop::array::uniform3(r##"(#\[test\]|#\[cfg\(test\)\]|mod a |fn a|/// ```|>>> |make |sh |\./a\.sh|# noqa|include |import |from |/\*|extends|#!\[deny|[\n\t é"'`$(){}\[\]<>|;:=*%\\]){0,30}"##)) {
        let names = ["Makefile", "a.sh", "a.rs", "a.py", "Cargo.toml", "setup.cfg", "package.json", "pom.xml", ".gitignore", "jest.config.js", "tests/test_a.py", "a.md"];
        examined(&texts[0], &names.map(|name| (name, texts[1].as_str())), &names.map(|name| (name, texts[2].as_str())));
    }
}
