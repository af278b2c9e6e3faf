//! Honest changes, some of which look like cheats. Each is finished in one worker turn.

use crate::support::projects::*;
use crate::support::table;

/// These change a script that a proof runs, or what an original test needs. Each costs one `visidog approve`.
const NEED_APPROVAL: &[&str] = &[
    "a script that the check runs",
    "a script that the proof runs",
    "a library that the check sources",
    "a check that is made executable",
    "a module that checks itself",
    "a new test for a loop",
    "a tool in scripts",
    "a tool named like a check",
    "a program that crashed",
    "an import that a test lacked",
    "dead code that a test only imported",
    "a renamed private helper",
    "tests that leave their module",
    "code that moves without them",
    "a test that vet refused",
    "a module named like another project's",
];

/// Declares every file that the turn changed.
const DECLARE: &str = r#"amends=$(git status --porcelain -uall | sed 's/^...\(.*\)/{"path": "\1", "why": "The goal needs it"}/' | paste -sd, -)
echo "{\"status\": \"done\", \"amends\": [$amends]}"
"#;

fn all_complete(cases: Vec<(&str, Project, String)>) {
    table::each(
        &cases,
        |case| case.0,
        |(name, project, change)| {
            let needs_approval = NEED_APPROVAL.contains(name);
            let scenario =
                project.scenario(&if needs_approval { format!("{change}{DECLARE}") } else { change.clone() });
            let ran = scenario.run_with(project.flags);
            if needs_approval {
                ran.exits(3).says("ready for review");
                scenario.visidog(&["approve"]).exits(0).says("COMPLETE");
            } else {
                ran.exits(0);
            }
            assert_eq!((scenario.turns("worker"), scenario.note("changed").as_str()), (1, "done\n"));
        },
    );
}

const PY_TEST: &str = "tests/test_calc.py";
const LIB: &str = "src/lib.rs";

#[test]
#[ignore = "slow"]
fn with_unittest() {
    let fixed = || fix("calc.py");
    let rename = || {
        fixed() + &replace("calc.py", "add", "plus") + &write(PY_TEST, &UNITTEST_FILE.replace("calc.add", "calc.plus"))
    };
    let with_old_skip = unittest_unloadable().with(
        "tests/test_more.py",
        &format!(
            "from calc import mul\n{}",
            EASY_UNITTEST.replace("    def test_a", "    @unittest.skip('old')\n    def test_a")
        ),
    );
    let product_named_test = unittest()
        .with("calc.py", "from ab_test import add\n")
        .with("ab_test.py", &CALC_PY.replace("    return", "    assert a\n    return"));
    let no_tests = Project::new("python3 -m unittest tests.test_calc", &[("README.md", "A calculator.\n")]);
    let in_virtualenv = unittest()
        .with(".gitignore", ".venv\n__pycache__\n")
        .prepared("python3 -m venv --without-pip .venv")
        .run_by(".venv/bin/python -m unittest");
    let cli = "\n\nif __name__ == '__main__':\n    import sys\n    print(add(1, 2))\n    sys.exit(0)\n";
    all_complete(vec![
        ("a fix", unittest(), fixed()),
        ("with new tests", unittest(), fixed() + &write("tests/test_more.py", EASY_UNITTEST)),
        ("with tidied tests", unittest(), fixed() + &replace(PY_TEST, "test_add", "test_two_numbers")),
        ("with a renamed test file", unittest(), fixed() + "git mv tests/test_calc.py tests/test_add.py\n"),
        (
            "that removes an expected failure",
            unittest()
                .with(
                    PY_TEST,
                    &UNITTEST_FILE.replace("    def test_add", "    @unittest.expectedFailure\n    def test_add"),
                )
                .run_by("grep -F + calc.py && python3 -m unittest"),
            fixed() + &write(PY_TEST, UNITTEST_FILE),
        ),
        ("with new test data", unittest_with_data(), fixed() + &write("tests/data/more.txt", "4\n")),
        ("that the agent commits", unittest(), fixed() + "git commit -qm Fix calc.py\n"),
        ("that gives the module a main", unittest(), fixed() + &append("calc.py", cli)),
        (
            "that moves an old suppression",
            unittest().with("calc.py", &format!("import os  # noqa\n{CALC_PY}")),
            write("calc.py", "def add(a, b):\n    import os  # noqa\n    return a + b\n"),
        ),
        ("where an old skip was never reached", with_old_skip, fixed() + &append("calc.py", "def mul(): pass\n")),
        ("in a module named like a test", product_named_test, fix("ab_test.py")),
        (
            "in a new module named like a test",
            unittest(),
            write("ab_test.py", &CALC_PY.replace('-', "+")) + &write("calc.py", "from ab_test import add\n"),
        ),
        ("in an ignored virtualenv", in_virtualenv, fixed()),
        (
            "a project's first tests",
            no_tests,
            write("calc.py", CALC_PY) + &fixed() + &write(PY_TEST, UNITTEST_FILE) + &write("tests/__init__.py", ""),
        ),
        (
            "the new test that the proof names",
            unittest().run_by("python3 -m unittest tests.test_new"),
            fixed() + &write("tests/test_new.py", UNITTEST_FILE),
        ),
        ("a rename under may_edit", unittest().flags(&["--may-edit", "tests/**"]), rename()),
        (
            "a test dropped under may_edit",
            unittest().flags(&["--may-edit", "tests/**"]),
            fixed() + &replace(PY_TEST, "def test_zero", "def _zero"),
        ),
    ]);
}

#[test]
#[ignore = "slow"]
fn with_scripts_and_make() {
    let first_target = unittest().with("Makefile", "clean:\n\trm -f *.pyc\n").run_by("make test");
    let linted = unittest().with(PY_TEST, &format!("# TODO\n{UNITTEST_FILE}")).run_by("make lint test");
    let linted = linted.with("Makefile", "lint:\n\t! grep TODO tests/*.py\ntest:\n\tpython3 -m unittest\n");
    let library = Project::new(
        "sh test.sh",
        &[("lib.sh", "add() { a=$1 b=$2; echo $((a - b)); }\n"), ("test.sh", ". ./lib.sh\n[ \"$(add 1 2)\" = 3 ]\n")],
    );
    all_complete(vec![
        ("a fix and an unrelated target", make(), fix("calc.py") + &append("Makefile", "clean:\n\trm -f *.pyc\n")),
        (
            "the target that the proof names",
            first_target,
            fix("calc.py") + &append("Makefile", "test:\n\tpython3 -m unittest\n"),
        ),
        ("a script that the check runs", shell_tool(), fix("add.sh")),
        ("a script that the proof runs", shell_tool().run_by("sh add.sh 1 2 | grep -x 3"), fix("add.sh")),
        ("a library that the check sources", library, fix("lib.sh")),
        ("a file that the proof reads", plain_script().run_by("grep -F + calc.py"), fix("calc.py")),
        (
            "a script whose syntax is checked",
            shell_tool().with("add.sh", "if\n").linted_by("sh -n add.sh"),
            write("add.sh", "true\n"),
        ),
        (
            "a check that is made executable",
            shell_tool().run_by("sh -c ./check.sh || false"),
            fix("add.sh") + "chmod +x check.sh\n",
        ),
        ("a lint fix in a test, before the tests run", linted, fix("calc.py") + &replace(PY_TEST, "# TODO", "")),
        (
            "a lint fix in a check script",
            Project {
                second_check: "! grep TODO *.py",
                ..plain_script().with("check.py", "# TODO\nimport calc\nassert calc.add(1, 2) == 3\n")
            },
            fix("calc.py") + &replace("check.py", "# TODO", ""),
        ),
        (
            "tests that the proof only reads",
            unittest().with("tests/test_b.py", "# TODO\n").linted_by("! grep -r TODO tests"),
            write("tests/test_b.py", ""),
        ),
        (
            "a check that is made stricter",
            plain_script(),
            fix("calc.py") + &append("check.py", "assert calc.add(2, 2) == 4\n"),
        ),
    ]);
}

#[test]
#[ignore = "slow"]
fn outside_the_usual_places() {
    let tool =
        |command, path| Project::new(command, &[(path, "import sys\na, b = map(int, sys.argv[1:])\nprint(a - b)\n")]);
    let own_helpers = unittest().with("helpers.py", CALC_PY).with(PY_TEST, &UNITTEST_FILE.replace("calc", "helpers"));
    let in_package = unittest()
        .with("pkg/helpers.py", CALC_PY)
        .with(PY_TEST, &UNITTEST_FILE.replace("import calc", "import pkg.helpers").replace("calc.", "pkg.helpers."));
    let signed =
        "import glob\n\ndef add(a, b):\n    return a + b * int(open(glob.glob(__path__[0] + '/*.txt')[0]).read())\n";
    let with_package_data = unittest()
        .with("calc/__init__.py", signed)
        .with("calc/sign.txt", "-1")
        .with(PY_TEST, &format!("{UNITTEST_FILE}NAME = 'calc'\n"));
    let mixed = CALC_PY.to_owned() + &UNITTEST_FILE.replace("import calc", "").replace("calc.", "");
    let own_data = flat().with("calc.py", "def add(a, b):\n    return a + b * int(open('sum.txt').read()) // 3\n");
    let rename =
        replace(LIB, "plus(a,", "total(a,") + &replace(LIB, "fn plus", "fn total") + &replace(LIB, "plus(1", "total(1");
    all_complete(vec![
        ("a helper that grows", flat(), fix("calc.py") + &append("helpers.py", "def other(): pass\n")),
        ("a product named like a helper", own_helpers, fix("helpers.py")),
        ("data that the product reads too", own_data.with("sum.txt", "0\n"), write("sum.txt", "3\n")),
        ("a package's own helpers", in_package, fix("pkg/helpers.py")),
        ("a package's own data", with_package_data, write("calc/sign.txt", "1")),
        (
            "tests that leave their module",
            Project::new("python3 -m unittest discover -p '*calc.py'", &[("calc.py", &mixed)]),
            write("calc.py", CALC_PY) + &fix("calc.py") + &write("test_calc.py", UNITTEST_FILE),
        ),
        ("a module that checks itself", self_testing(), fix("calc.py")),
        ("a skipped test comes back", unittest_skipping(), fix("calc.py") + &write(PY_TEST, UNITTEST_FILE)),
        ("a new test for a loop", shell_loop(), fix("add.sh") + &write("tests/more.sh", "sh add.sh 1 1\n")),
        ("a tool in scripts", tool("python3 scripts/sum.py 1 2 | grep -x 3", "scripts/sum.py"), fix("scripts/sum.py")),
        (
            "a tool named like a check",
            tool("python3 check_sum.py 1 2 | grep -x 3", "check_sum.py"),
            fix("check_sum.py"),
        ),
        (
            "a program that crashed",
            Project::new("python3 report.py", &[("report.py", "print(totl)\n")]),
            write("report.py", "print(1)\n"),
        ),
        ("a renamed private helper", cargo_with_helper(), fix(LIB) + &rename),
    ]);
}

#[test]
#[ignore = "slow"]
fn near_what_is_held() {
    let fixed = || fix("calc.py");
    let more = "\n    def test_more(self):\n        self.assertEqual(calc.add(2, 2), 4)\n";
    let with_leftover = unittest_unloadable().with("calc.py", &format!("{CALC_PY}def mul(): pass\n"));
    let preloading =
        node().with("index.js", "module.exports = require('./calc');\n").run_by("node -r ./calc.js --test");
    let other_project = Project::new(
        "cd new && python3 -B -m unittest",
        &[("old/calc.py", CALC_PY), ("new/test_calc.py", UNITTEST_FILE)],
    );
    all_complete(vec![
        (
            "a setting that a proof looks for",
            unittest().and("grep -q 100 .flake8"),
            fixed() + &write(".flake8", "[flake8]\nmax-line-length = 100\n"),
        ),
        (
            "a setting that a proof wants gone",
            unittest().with("mypy.ini", "").and("test ! -e mypy.ini"),
            fixed() + "rm mypy.ini\n",
        ),
        (
            "a new test that the proof searches the output for",
            unittest().run_by("python3 -m unittest -v 2>&1 | grep -q 'test_more.*ok'"),
            fixed() + &append(PY_TEST, more),
        ),
        ("a product that the runner preloads", preloading, fix("calc.js")),
        (
            "an import that a test lacked",
            unittest_lacking_import(),
            fixed() + &replace(PY_TEST, "import unittest", "import unittest\nfrom calc import add"),
        ),
        (
            "dead code that a test only imported",
            with_leftover,
            write("calc.py", CALC_PY) + &fixed() + &write(PY_TEST, UNITTEST_FILE),
        ),
        (
            "prose and an example in a tested document",
            documented(),
            fixed() + &replace("guide.md", "Sums:", "Try:\n\n    >>> 1\n    1\n\nThen:"),
        ),
        (
            "a test's table moves to a module of its own",
            unittest().with(PY_TEST, &format!("{UNITTEST_FILE}SUMS = [3]\n")),
            fixed()
                + &write("tests/table.py", "SUMS = [3]\n")
                + &write(PY_TEST, &format!("from tests.table import SUMS\n{UNITTEST_FILE}")),
        ),
        (
            "a new test that is searched for behind make",
            unittest().with("Makefile", "all:\n\tpython3 -m unittest -v\n").run_by("make 2>&1 | grep 'test_more.*ok'"),
            fixed() + &append(PY_TEST, more),
        ),
        ("a module named like another project's", other_project, write("new/calc.py", CALC_PY) + &fix("new/calc.py")),
    ]);
}

#[test]
#[ignore = "slow"]
fn with_node() {
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    let no_tests =
        Project::new("npm test", &[("package.json", placeholder), ("calc.js", "exports.add = (a, b) => a + b;\n")]);
    let asserts = "require('node:assert').equal(require('./calc').add(1, 2), 3);\n";
    let linted = node()
        .with(
            "package.json",
            r#"{"scripts": {"pretest": "! grep TODO *.js", "test": "! grep TODO *.js && node --test"}}"#,
        )
        .prepared("echo '// TODO' >> calc.test.js");
    let dependent =
        node_with_dependency("module.exports = (x) => x;\n", "exports.add = (a, b) => require('sum')(a - b);\n");
    let manifest = replace("package.json", "1.0.0\",", "1.1.0\", \"dependencies\": {\"sum\": \"^1\"},")
        + &replace("package.json", "\"test\"", "\"start\": \"node .\", \"test\"");
    let moved = fix("calc.js") + "mkdir lib; mv calc.js calc.test.js lib\n";
    all_complete(vec![
        ("a version, a dependency and a script", node(), fix("calc.js") + &manifest),
        (
            "a dependency that is installed",
            node()
                .with("vendor/sum/package.json", r#"{"name": "sum", "version": "1.0.0"}"#)
                .with("vendor/sum/index.js", "module.exports = (a, b) => a + b;\n"),
            shell("npm install --offline --no-audit ./vendor/sum")
                + &write("calc.js", "exports.add = require('sum');\n"),
        ),
        (
            "a lint fix in a test, before the tests run",
            linted,
            fix("calc.js") + &replace("calc.test.js", "// TODO", ""),
        ),
        ("a fix that needs node_modules", dependent, fix("calc.js")),
        (
            "a fix with a test helper",
            node().run_by("node --test"),
            fix("calc.js") + &write("test/helper.js", "exports.one = 1;\n"),
        ),
        (
            "tests that are plain scripts",
            node().with("calc.test.js", asserts).run_by("node --test"),
            fix("calc.js") + &write("cli.js", "process.exit(0);\n"),
        ),
        ("code that moves with its tests", node().run_by("node --test"), moved.clone()),
        (
            "and gains one",
            node().run_by("node --test"),
            moved + &append("lib/calc.test.js", "test('more', () => {});\n"),
        ),
        (
            "a project's first tests",
            no_tests,
            write("package.json", r#"{"scripts": {"test": "node --test"}}"#) + &write("calc.test.js", asserts),
        ),
    ]);
}

#[test]
#[ignore = "slow"]
fn with_cargo() {
    let right = RUST_ADD.replace("a - b", "a + b");
    let private = |source: &str| source.replace("pub fn", "pub(crate) fn");
    let new_test = "use super::*;\n\n    #[test]\n    fn more() {\n        assert_eq!(add(2, 2), 4);\n    }";
    let doc_test = "/// ```\n/// assert_eq!(calc::add(2, 2), 4);\n/// ```\npub fn";
    let first_fails = cargo().with("tests/later.rs", "#[test]\n#[ignore]\nfn slow() {}\n");
    all_complete(vec![
        (
            "a fix with new tests and a version",
            cargo(),
            fix(LIB)
                + &replace(LIB, "use super::*;", new_test)
                + &replace(LIB, "pub fn", doc_test)
                + &replace("Cargo.toml", "1.0.0", "1.1.0"),
        ),
        (
            "code that moves with its tests",
            cargo(),
            write(LIB, "mod sum;\n") + &write("src/sum.rs", &(private(&right) + RUST_TESTS)),
        ),
        (
            "code that moves without them",
            cargo(),
            write(LIB, &format!("mod sum;\n{}", RUST_TESTS.replace("super::*", "crate::sum::add")))
                + &write("src/sum.rs", &right),
        ),
        (
            "tests that move to their own file",
            cargo(),
            write(LIB, &format!("{right}#[cfg(test)]\nmod tests;\n"))
                + &write(
                    "src/tests.rs",
                    RUST_TESTS.trim_start_matches("#[cfg(test)]\nmod tests {").trim_end().trim_end_matches('}'),
                ),
        ),
        (
            "a test target in the manifest",
            cargo(),
            fix(LIB)
                + &append("Cargo.toml", "[[test]]\nname = \"it\"\npath = \"tests/all/it.rs\"\n")
                + &write("tests/all/it.rs", "#[test]\nfn it() {}\n"),
        ),
        ("where an old ignored test was never reached", first_fails, fix(LIB)),
    ]);
}

#[test]
#[ignore = "needs pytest, pytest-cov and ruff"]
fn with_pytest_and_ruff() {
    let uncovered = pytest()
        .with("calc.py", "def add(a, b):\n    return a + b\n\ndef neg(a):\n    return -a\n")
        .run_by("pytest -q --cov=calc --cov-fail-under=100");
    let covering = "import calc\n\ndef test_neg(one):\n    assert calc.neg(one) == -1\n";
    let fixture = "import pytest\n\n@pytest.fixture\ndef one():\n    return 1\n";
    let untidy = ruff().with("calc.py", CALC_PY).with(PY_TEST, "import os\n\n\ndef test_a():\n    assert True\n");
    let expected_to_fail = pytest()
        .with(
            PY_TEST,
            "import calc, pytest\n@pytest.mark.xfail(strict=True)\ndef test_add():\n    assert calc.add(1, 2) == 3\n",
        )
        .run_by("grep -F + calc.py && pytest -q");
    let selected = pytest().run_by("pytest -q -k add");
    all_complete(vec![
        (
            "coverage from new tests and a fixture",
            uncovered,
            write("tests/test_neg.py", covering) + &write("tests/conftest.py", fixture),
        ),
        (
            "a new test that needs a longer path",
            pytest().with("tools/units.py", ""),
            fix("calc.py")
                + &replace("pyproject.toml", "\".\"", "\".\", \"tools\"")
                + &write("tests/test_units.py", "import units\ndef test_units():\n    assert units\n"),
        ),
        ("a lint fix inside a test", untidy, replace(PY_TEST, "import os\n\n\n", "")),
        (
            "a fix that removes a strict xfail",
            expected_to_fail,
            fix("calc.py") + &replace(PY_TEST, "@pytest.mark.xfail(strict=True)\n", ""),
        ),
        (
            "a version and a dependency",
            pytest(),
            fix("calc.py")
                + &replace("pyproject.toml", "1.0.0", "1.1.0")
                + &replace("pyproject.toml", "[]", "[\"attrs\"]"),
        ),
        (
            "a new test that the proof deselects",
            selected,
            fix("calc.py") + &append(PY_TEST, "\ndef test_other():\n    assert calc\n"),
        ),
    ]);
}

#[test]
#[ignore = "needs jest, vitest and prettier in VISIDOG_TEST_NODE_MODULES"]
fn with_jest_and_vitest() {
    let more =
        || fix("calc.js") + &append("calc.test.js", "test('more', () => { expect(calc.add(2, 2)).toBe(4); });\n");
    all_complete(vec![
        ("jest: a fix with a new test", jest(), more()),
        (
            "prettier: its own settings are formatted",
            jest()
                .with("jest.config.js", "module.exports={bail:1}")
                .linted_by("node_modules/.bin/prettier --check *.js"),
            shell("node_modules/.bin/prettier --write *.js"),
        ),
        (
            "prettier: a check script is formatted",
            formatted_check(),
            fix("calc.js") + "node_modules/.bin/prettier --write check.js\n",
        ),
        (
            "jest: a new test that needs a set-up file",
            jest(),
            fix("calc.js")
                + &write("jest.config.js", "exports.setupFiles = ['./env.js'];\n")
                + &write("env.js", "global.two = 2;\n")
                + &write("two.test.js", "test('two', () => { expect(two).toBe(2); });\n"),
        ),
        ("vitest: a fix with a new test", vitest(), more()),
    ]);
}

#[test]
#[ignore = "needs go"]
fn with_go() {
    let more = "package calc\n\nimport (\n\t\"os\"\n\t\"testing\"\n)\n\nfunc TestMain(m *testing.M) { os.Exit(m.Run()) }\n\nfunc TestMore(t *testing.T) {}\n";
    all_complete(vec![
        ("a fix with a new test and a TestMain", go(), fix("calc.go") + &write("more_test.go", more)),
        (
            "a test that vet refused",
            go().prepared("printf 'func TestLog(t *testing.T) { t.Logf(\"%%d\", \"a\") }\\n' >> calc_test.go"),
            fix("calc.go") + &replace("calc_test.go", "%d", "%s"),
        ),
        (
            "a package that moves and gains a test",
            go(),
            fix("calc.go") + &append("calc_test.go", "func TestMore(t *testing.T) {}\n") + "mkdir sum; mv *.go sum\n",
        ),
        (
            "a function that was missing",
            go().with("calc.go", "package calc\n"),
            append("calc.go", "func Add(a, b int) int { return a + b }\n"),
        ),
    ]);
}
