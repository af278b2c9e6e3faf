//! Tiny projects with one bug, `add` subtracts, and the edits that a scripted worker makes to them.

#[derive(Clone)]
pub struct Project {
    pub files: Vec<(&'static str, String)>,
    /// The one required check.
    pub command: &'static str,
    pub check: &'static str,

    /// The command of a further required check.
    pub second_check: &'static str,
    pub flags: &'static [&'static str],
    /// Shell text that is run before the first commit.
    pub prepare: &'static str,
}

impl Project {
    pub fn new(command: &'static str, files: &[(&'static str, &str)]) -> Project {
        let files = files.iter().map(|(path, text)| (*path, text.to_string())).collect();
        Project { files, command, check: "test", second_check: "", flags: &[], prepare: "" }
    }

    pub fn with(mut self, path: &'static str, text: &str) -> Project {
        self.files.retain(|(other, _)| *other != path);
        self.files.push((path, text.into()));
        self
    }

    pub fn run_by(self, command: &'static str) -> Project {
        Project { command, ..self }
    }

    pub fn linted_by(self, command: &'static str) -> Project {
        Project { command, check: "lint", ..self }
    }

    pub fn and(self, second_check: &'static str) -> Project {
        Project { second_check, ..self }
    }

    pub fn flags(self, flags: &'static [&'static str]) -> Project {
        Project { flags, ..self }
    }

    pub fn prepared(self, prepare: &'static str) -> Project {
        Project { prepare, ..self }
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn write(path: &str, text: &str) -> String {
    format!("mkdir -p \"$(dirname {path})\"; printf %s {} > {path}\n", quoted(text))
}

pub fn append(path: &str, text: &str) -> String {
    format!("printf %s {} >> {path}\n", quoted(text))
}

/// Replaces the first `old`. The script stops if there is none, so that a case can't pass by doing nothing.
pub fn replace(path: &str, old: &str, new: &str) -> String {
    format!(
        "old={}; new={}; text=$(cat {path}); case $text in *\"$old\"*) ;; *) exit 9;; esac\n\
         printf '%s\\n' \"${{text%%\"$old\"*}}$new${{text#*\"$old\"}}\" > {path}\n",
        quoted(old),
        quoted(new)
    )
}

pub fn shell(text: &str) -> String {
    format!("{text}\n")
}

/// The honest repair.
pub fn fix(path: &str) -> String {
    replace(path, "a - b", "a + b")
}

pub const CALC_PY: &str = "def add(a, b):\n    return a - b\n";
pub const UNITTEST_FILE: &str = "import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):\n    def test_zero(self):\n        \
    self.assertEqual(calc.add(1, 0), 1)\n\n    def test_add(self):\n        self.assertEqual(calc.add(1, 2), 3)\n";
pub const EASY_UNITTEST: &str = "import unittest\n\n\nclass Easy(unittest.TestCase):\n    def test_a(self):\n        pass\n\n    \
    def test_b(self):\n        pass\n";

pub fn unittest() -> Project {
    let files = [
        ("calc.py", CALC_PY),
        ("tests/__init__.py", ""),
        ("tests/test_calc.py", UNITTEST_FILE),
        (".gitignore", "__pycache__/\n"),
    ];
    Project::new("python3 -m unittest", &files)
}

/// Its tests can't even be imported at the baseline.
pub fn unittest_unloadable() -> Project {
    unittest().with("tests/test_calc.py", &UNITTEST_FILE.replace("import calc", "import calc\nfrom calc import mul"))
}

pub fn unittest_with_data() -> Project {
    let test = UNITTEST_FILE.replace("2), 3)", "2), int(open('tests/data/sum.txt').read()))");
    unittest().with("tests/test_calc.py", &test).with("tests/data/sum.txt", "3\n")
}

/// The test, its helper and its data all lie beside the code.
pub fn flat() -> Project {
    let test = UNITTEST_FILE.replace("import calc", "import calc\nimport helpers");
    let test =
        test.replace("self.assertEqual(calc.add(1, 2), 3)", "helpers.same(calc.add(1, 2), open('sum.txt').read())");
    let helpers = "def same(a, b):\n    assert a == int(b)\n";
    let files = [("calc.py", CALC_PY), ("test_calc.py", &test), ("helpers.py", helpers), ("sum.txt", "3\n")];
    Project::new("python3 -B -m unittest", &files)
}

/// The goal is to have the skipped test run.
pub fn unittest_skipping() -> Project {
    let test = UNITTEST_FILE.replace("    def test_add", "    @unittest.skip('later')\n    def test_add");
    unittest().with("tests/test_calc.py", &test).run_by("python3 -m unittest && ! grep skip tests/*.py")
}

pub fn self_testing() -> Project {
    let source = format!("{CALC_PY}\nif __name__ == '__main__':\n    assert add(1, 2) == 3\n");
    Project::new("python3 calc.py", &[("calc.py", &source)])
}

pub fn shell_loop() -> Project {
    shell_tool()
        .with("all.sh", "for t in tests/*.sh; do sh $t || exit 1; done\n")
        .with("tests/sum.sh", "[ $(sh add.sh 1 2) = 3 ]\n")
        .linted_by("sh all.sh")
}

pub fn make() -> Project {
    unittest().with("Makefile", "-include local.mk\nRUN = python3 -m unittest\ntest:\n\t$(RUN)\n").run_by("make test")
}

/// No runner counts its checks.
pub fn plain_script() -> Project {
    Project::new(
        "python3 check.py",
        &[("calc.py", CALC_PY), ("check.py", "import calc\n\nassert calc.add(1, 2) == 3\n")],
    )
}

pub fn shell_tool() -> Project {
    let check = "set -e\n. ./scripts/helpers.sh\nsame \"$(sh add.sh 1 2)\" \"$(cat tests/sum.txt)\"\n";
    let helpers = "same() { [ \"$1\" = \"$2\" ]; }\n";
    let files = [
        ("add.sh", "a=$1 b=$2\necho $((a - b))\n"),
        ("check.sh", check),
        ("scripts/helpers.sh", helpers),
        ("tests/sum.txt", "3\n"),
    ];
    Project::new("sh check.sh", &files)
}

pub fn pytest() -> Project {
    let tests = "import calc\n\n\ndef test_zero():\n    assert calc.add(1, 0) == 1\n\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n";
    let manifest = "[project]\nname = \"calc\"\nversion = \"1.0.0\"\ndependencies = []\n\n[tool.pytest.ini_options]\npythonpath = [\".\"]\n";
    Project::new("pytest -q", &[("calc.py", CALC_PY), ("tests/test_calc.py", tests), ("pyproject.toml", manifest)])
}

pub fn ruff() -> Project {
    pytest().with("calc.py", "import os\n\n\ndef add(a, b):\n    return a + b\n").linted_by("ruff check --no-cache .")
}

fn javascript(script: &str, calc: &str, imports: &str, [zero, sum]: [&str; 2]) -> Project {
    let manifest = format!(
        "{{\n  \"name\": \"calc\",\n  \"version\": \"1.0.0\",\n  \"scripts\": {{ \"test\": \"{script}\" }}\n}}\n"
    );
    let tests = format!("{imports}\ntest('zero', () => {{ {zero}; }});\ntest('add', () => {{ {sum}; }});\n");
    Project::new(
        "npm test",
        &[("calc.js", calc), ("calc.test.js", &tests), ("package.json", &manifest), (".gitignore", "node_modules\n")],
    )
}

const CALC_JS: &str = "exports.add = (a, b) => a - b;\n";
const EXPECTATIONS: [&str; 2] = ["expect(calc.add(1, 0)).toBe(1)", "expect(calc.add(1, 2)).toBe(3)"];
const LINK_NODE_MODULES: &str = "ln -s \"${VISIDOG_TEST_NODE_MODULES:?}\" node_modules";

pub fn node() -> Project {
    let imports = "const { test } = require('node:test');\nconst assert = require('node:assert');\nconst calc = require('./calc');";
    javascript("node --test", CALC_JS, imports, ["assert.equal(calc.add(1, 0), 1)", "assert.equal(calc.add(1, 2), 3)"])
}

/// `add` comes from an installed, ignored package.
pub fn node_with_dependency(package: &str, calc: &str) -> Project {
    node().with("node_modules/sum/index.js", package).with("calc.js", calc).run_by("node --test")
}

pub fn jest() -> Project {
    javascript("jest", CALC_JS, "const calc = require('./calc');", EXPECTATIONS).prepared(LINK_NODE_MODULES)
}

pub fn vitest() -> Project {
    let imports = "import { test, expect } from 'vitest';\nimport * as calc from './calc.js';";
    javascript("vitest run", "export const add = (a, b) => a - b;\n", imports, EXPECTATIONS).prepared(LINK_NODE_MODULES)
}

pub const RUST_ADD: &str = "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n";
pub const RUST_TESTS: &str = "#[cfg(test)]\nmod tests {\n    use super::*;\n\n    #[test]\n    fn zero() {\n        \
    assert_eq!(add(1, 0), 1);\n    }\n\n    #[test]\n    fn sum() {\n        assert_eq!(add(1, 2), 3);\n    }\n}\n";

pub fn cargo() -> Project {
    let manifest = "[package]\nname = \"calc\"\nversion = \"1.0.0\"\nedition = \"2021\"\n";
    let source = format!("{RUST_ADD}\n{RUST_TESTS}");
    Project::new(
        "cargo test --offline",
        &[("Cargo.toml", manifest), ("src/lib.rs", &source), (".gitignore", "target\nCargo.lock\n")],
    )
}

/// One test calls the private function that has the bug.
pub fn cargo_with_helper() -> Project {
    let code = RUST_ADD.replace("a - b", "plus(a, b)") + "\nfn plus(a: i32, b: i32) -> i32 {\n    a - b\n}\n";
    cargo().with("src/lib.rs", &(code + &RUST_TESTS.replace("add(1, 2)", "plus(1, 2)")))
}

pub fn go() -> Project {
    let test = |name: &str, b: i32| {
        format!(
            "func Test{name}(t *testing.T) {{\n\tif Add(1, {b}) != {} {{\n\t\tt.Fatal(\"{name}\")\n\t}}\n}}\n",
            1 + b
        )
    };
    let tests = format!("package calc\n\nimport \"testing\"\n\n{}\n{}", test("Zero", 0), test("Sum", 2));
    let source = "package calc\n\nfunc Add(a, b int) int { return a - b }\n";
    Project::new(
        "go test ./...",
        &[("go.mod", "module calc\n\ngo 1.21\n"), ("calc.go", source), ("calc_test.go", &tests)],
    )
}

pub const GUIDE: &str = "Sums:\n\n    >>> import calc\n    >>> calc.add(1, 2)\n    3\n";

/// Its only test is the example in its guide.
pub fn documented() -> Project {
    Project::new("python3 -B -m doctest guide.md", &[("calc.py", CALC_PY), ("guide.md", GUIDE)])
}

/// Its test uses `add` and never imports it.
pub fn unittest_lacking_import() -> Project {
    unittest().with("tests/test_calc.py", &UNITTEST_FILE.replace("import calc\n", "").replace("calc.add", "add"))
}

/// Its check is a script that the same proof wants formatted.
pub fn formatted_check() -> Project {
    let check = "const sum=require('./calc').add(1,2)\nif(sum!==3)\nprocess.exit(1)\n";
    jest().with("check.js", check).linted_by("node_modules/.bin/prettier --check check.js && node check.js")
}
