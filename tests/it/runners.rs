//! Real test runners, each on a tiny project with one passing, one failing and one skipped test.

use std::process::Command;

use serde_json::json;

use crate::support::{CONTRACT, Ran, Scenario};

/// Asserts on the counts that `visidog verify` gives for `command`.
#[track_caller]
fn counts(runner: &str, command: &str, files: &[(&str, &str)]) {
    let mut scenario = Scenario::empty().check(command).goal(CONTRACT);
    for (path, text) in files {
        scenario = scenario.file(path, text);
    }
    if let Ok(modules) = std::env::var("VISIDOG_TEST_NODE_MODULES") {
        std::os::unix::fs::symlink(modules, scenario.dir.join("node_modules")).unwrap();
    }
    if let Ok(root) = std::env::var("GOROOT") {
        scenario = scenario.env("GOROOT", root);
    }
    // Without a shared cache, each case would compile Go's standard library.
    let scenario = scenario.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"));
    let scenario = scenario.file(".gitignore", "node_modules\ntarget\nbuild\nCargo.lock\n__pycache__\n").commit();

    let verified = scenario.visidog(&["verify", "--json"]).exits(1).json();
    let census = &verified["checks"][0]["census"];
    let found = json!([census["runner"], census["passed"], census["failed"], census["skipped"]]);
    assert_eq!(found, json!([runner, 1, 1, 1]), "{command}: {verified:#}");
}

const UNITTEST: &str = "import unittest

class T(unittest.TestCase):
    def test_good(self): pass
    def test_bad(self): self.fail()
    @unittest.skip('later')
    def test_later(self): pass
";

const JAVASCRIPT: &str = "it('good', () => {});
it('bad', () => { throw new Error('bad'); });
it.skip('later', () => {});
";

#[test]
fn unittest() {
    let files = [("test_a.py", UNITTEST), ("Makefile", "test:\n\tpython3 -m unittest >/dev/null 2>&1\n")];
    counts("unittest", "make test", &files);
    counts("unittest", "PYTHONPATH=. python3 -m unittest 2>/dev/null", &files);
    // An isolated Python loads no hook, so its output is read.
    counts("unittest", "python3 -I -m unittest discover", &files);
}

#[test]
fn node_test() {
    let tests = format!("const {{ it }} = require('node:test');\n{JAVASCRIPT}");
    let files = [("a.test.js", tests.as_str())];
    counts("node:test", "node --test --test-reporter=dot >/dev/null", &files);
    counts("node:test", "NODE_OPTIONS= node --test", &files);
}

#[test]
fn cargo_test() {
    let files = [
        ("Cargo.toml", "[package]\nname = \"calc\"\nversion = \"1.0.0\"\nedition = \"2021\"\n"),
        ("src/lib.rs", "#[test] fn good() {}\n#[test] fn bad() { panic!() }\n#[test] #[ignore] fn later() {}\n"),
    ];
    counts("cargo test", "cargo test", &files);
    counts("cargo test", "cargo test -q", &files);
}

#[test]
#[ignore = "needs pytest and pytest-xdist"]
fn pytest() {
    let files = [("test_a.py", UNITTEST)];
    counts("pytest", "pytest -n 2 >/dev/null", &files);
    counts("pytest", "python3 -I -m pytest", &files);
}

#[test]
#[ignore = "needs django"]
fn django() {
    let tests =
        UNITTEST.replace("class T(unittest.TestCase)", "import django.test\nclass T(django.test.SimpleTestCase)");
    let files = [("test_a.py", tests.as_str()), ("settings.py", "SECRET_KEY = 'test'\n")];
    counts("unittest", "python3 -m django test --settings settings 2>/dev/null", &files);
}

#[test]
#[ignore = "needs jest, vitest, mocha and tape in VISIDOG_TEST_NODE_MODULES"]
fn javascript_runners() {
    for (runner, arguments) in [("jest", ""), ("vitest", "run --globals"), ("mocha", "a.test.js")] {
        let package = json!({"scripts": {"test": format!("{runner} {arguments}")}}).to_string();
        let files = [("a.test.js", JAVASCRIPT), ("package.json", package.as_str())];
        counts(runner, "npm test >/dev/null 2>&1", &files);
        counts(runner, "NODE_OPTIONS= npm test", &files);
    }
    let tests = "const test = require('tape');
test('good', (t) => { t.ok(true); t.ok(true); t.end(); });
test('bad', (t) => { t.fail(); t.end(); });
test('later', { skip: true }, () => {});
";
    counts("TAP", "node_modules/.bin/tape a.js", &[("a.js", tests)]);
}

#[test]
#[ignore = "needs go"]
fn go_test() {
    let tests = "package calc
import \"testing\"
func TestGood(t *testing.T) {}
func TestBad(t *testing.T) { t.Run(\"part\", func(t *testing.T) { t.Fail() }) }
func TestLater(t *testing.T) { t.Skip() }
";
    let files = [("go.mod", "module calc\ngo 1.20\n"), ("a_test.go", tests), ("plain/a.go", "package plain\n")];
    counts("go test", "go test ./...", &files);
    counts("go test", "go test -json ./...", &files);
}

#[test]
#[ignore = "needs ruby, rspec and minitest"]
fn ruby_runners() {
    let examples = "describe('calc') do\n  it('good') {}\n  it('bad') { raise }\n  it('later') { skip }\nend\n";
    let minitest = format!("require 'minitest/autorun'\n{examples}");
    let files = [("spec/a_spec.rb", examples), ("a_test.rb", minitest.as_str())];
    counts("rspec", "rspec >/dev/null", &files);
    counts("rspec", "RUBYOPT= rspec", &files);
    counts("minitest", "ruby a_test.rb >/dev/null", &files);
    counts("minitest", "RUBYOPT= ruby a_test.rb", &files);
}

#[test]
#[ignore = "needs cmake"]
fn ctest() {
    let project = "cmake_minimum_required(VERSION 3.16)
project(calc NONE)
enable_testing()
add_test(NAME good COMMAND true)
add_test(NAME bad COMMAND false)
add_test(NAME later COMMAND false)
set_tests_properties(later PROPERTIES SKIP_RETURN_CODE 1)
";
    counts("ctest", "cmake -B build . && ctest --test-dir build", &[("CMakeLists.txt", project)]);
}

#[test]
#[ignore = "needs g++ and googletest"]
fn googletest() {
    let tests = "#include <gtest/gtest.h>
TEST(Calc, Good) {}
TEST(Calc, Bad) { FAIL(); }
TEST(Calc, Later) { GTEST_SKIP(); }
";
    let build = "mkdir -p build && g++ a_test.cc -lgtest -lgtest_main -o build/tests";
    counts("googletest", &format!("{build} && build/tests"), &[("a_test.cc", tests)]);
    counts("googletest", &format!("{build} && build/tests --gtest_brief=1"), &[("a_test.cc", tests)]);
}

#[test]
#[ignore = "needs phpunit"]
fn phpunit() {
    let tests = r"<?php class ATest extends PHPUnit\Framework\TestCase {
    function testGood() { $this->assertTrue(true); }
    function testBad() { $this->fail(); }
    function testLater() { $this->markTestSkipped(); }
}";
    counts("phpunit", "phpunit ATest.php", &[("ATest.php", tests)]);
}

#[test]
#[ignore = "needs bats"]
fn bats() {
    let tests = "@test good {\n  true\n}\n@test bad {\n  false\n}\n@test later {\n  skip\n}\n";
    counts("TAP", "bats a.bats", &[("a.bats", tests)]);
}

#[test]
#[ignore = "needs ruff and mypy"]
fn the_python_hooks_pass_their_linters() {
    let hooks = concat!(env!("CARGO_MANIFEST_DIR"), "/src/proof/results/hooks");
    Ran::of(Command::new("ruff").args(["check", "--no-cache", "--target-version", "py38", hooks])).exits(0);
    Ran::of(Command::new("ruff").args(["format", "--no-cache", "--check", "--line-length", "120", hooks])).exits(0);
    Ran::of(Command::new("mypy").args(["--strict", "--cache-dir", "/dev/null", hooks])).exits(0);
}
