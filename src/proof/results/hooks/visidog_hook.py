"""Records pytest, unittest, Django and doctest runs. mod.rs describes the format.

It imports nothing that Python has not loaded already, since the project may have a module of the same name.
"""

from __future__ import annotations

import os
import sys

# Tests may replace these with fakes.
from os import close, getpid, write
from os import open as open_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

EVENTS = os.environ.get("VISIDOG_RESULTS", "")
APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
FOLDER: str = globals()["FOLDER"]  # Set by sitecustomize.py.


class Run:
    """One test run. Runs that begin while it is open belong to its tests, and are not recorded."""

    is_open = False

    def __init__(self, runner: str) -> None:
        Run.is_open = True
        self.pid = getpid()
        self.tests: list[list[str]] = []  # [event, text]
        self.send([["begin", runner]])

    def add(self, event: str, text: str = "") -> list[str]:
        self.tests.append([event, text])
        return self.tests[-1]

    def close(self, event: str) -> None:
        # A child that a test forked may find its way back here.
        if getpid() == self.pid:
            self.send([*self.tests, [event, ""]])
            Run.is_open = False

    def send(self, events: list[list[str]]) -> None:
        lines = "".join(f"{self.pid}\t{event}\t{' '.join(text.splitlines())}\n" for event, text in events)
        try:
            descriptor = open_file(EVENTS, APPEND, 0o600)
            write(descriptor, lines.encode("utf-8", "replace"))
            close(descriptor)
        except OSError:
            pass


def load_tests(runner: str, load: Callable[[], Any]) -> Any:
    """Notices code that ends the process while the runner imports it."""
    run = Run(runner)
    closing = "cancel"
    try:
        return load()
    except SystemExit as stop:
        if not stop.code and not {"-h", "--help", "-V", "--version"} & set(sys.argv):
            closing = "abandon"
        raise
    except Exception as error:
        if type(error).__name__ == "ConftestImportFailure":
            run.add("unloaded", os.path.join(os.path.dirname(str(getattr(error, "path", ""))), ""))
            closing = "end"
        raise
    finally:
        run.close(closing)


class PytestPlugin:
    def __init__(self, config: Any) -> None:
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)
        self.outcomes: dict[str, str] = {}
        self.failed_subtests: set[str] = set()
        self.was_interrupted = False
        self.run = Run("pytest")

    def name(self, node_id: str) -> str:
        return os.path.join(self.root, node_id)

    def pytest_collectreport(self, report: Any) -> None:
        entry = ["unloaded" if report.failed else "skipped", self.name(report.nodeid)]
        # Each xdist worker collects every file.
        if not report.passed and entry not in self.run.tests:
            self.run.add(*entry)

    def pytest_runtest_logreport(self, report: Any) -> None:
        test = report.nodeid
        if type(report).__name__.lower() == "subtestreport":
            if report.failed:
                self.failed_subtests.add(test)
        elif report.outcome == "rerun":
            self.failed_subtests.discard(test)
        elif report.when == "teardown":
            if report.failed:
                self.run.add("hook")
        elif report.failed:
            reason = report.longrepr if isinstance(report.longrepr, str) else ""
            crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
            is_unexpected_pass = reason.startswith("[XPASS(strict)]") or crash == "Failed: Unexpected success"
            self.outcomes[test] = "passed" if is_unexpected_pass else "failed"
        elif report.skipped:
            self.outcomes[test] = "skipped"
        elif report.when == "call":
            self.outcomes[test] = "passed"

    def pytest_keyboard_interrupt(self) -> None:
        self.was_interrupted = True

    def pytest_sessionfinish(self, session: Any) -> None:
        self.outcomes.update(dict.fromkeys(self.failed_subtests, "failed"))
        for test, outcome in self.outcomes.items():
            self.run.add(outcome, self.name(test))
        if len(self.outcomes) < session.testscollected:
            self.run.add("partial")
        left_tests = len(self.outcomes) < session.testscollected or not self.outcomes
        # `pytest.exit` can give any exit code.
        is_abandoned = self.was_interrupted and left_tests and not session.testsfailed
        self.run.close("abandon" if is_abandoned else "end")


def patch_pytest(module: Any) -> None:
    prepare = module._prepareconfig
    only_lists = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "cacheshow")

    class Starter:
        def pytest_sessionstart(self, session: Any) -> None:
            config = session.config
            if not Run.is_open and not any(getattr(config.option, name, False) for name in only_lists):
                config.pluginmanager.register(PytestPlugin(config))

    def prepare_config(*args: Any, **kwargs: Any) -> Any:
        if Run.is_open:
            return prepare(*args, **kwargs)
        config = load_tests("pytest", lambda: prepare(*args, **kwargs))
        config.pluginmanager.register(Starter())
        return config

    module._prepareconfig = prepare_config


def unittest_name(test: Any) -> str:
    kind = type(test)
    test_id = str(test.id())
    if kind.__module__ == "unittest.loader":
        return module_name(test._testMethodName)
    prefix = f"{kind.__module__}.{kind.__qualname__}."
    if not test_id.startswith(prefix):
        return doctest_name(test_id)
    module = kind.__module__
    if module == "__main__":
        module = os.path.abspath(getattr(sys.modules[module], "__file__", module))
    return f"{module}::{kind.__qualname__}::{test_id[len(prefix) :]}"


def module_name(name: str) -> str:
    """Finds a module's full name. For `unittest tests.test_a`, the loader reports only `test_a`."""
    for argument in sys.argv[1:]:
        parts = argument.replace("/", ".").split(".")
        if name in parts:
            return ".".join(parts[: parts.index(name) + 1])
    return name


def doctest_name(name: str) -> str:
    return name if name.endswith((".md", ".rst", ".txt")) else "::".join(name.rsplit(".", 1))


def tests_in(suite: Any) -> Iterator[Any]:
    # Iterating over the suite itself would use up a lazy one.
    members = getattr(suite, "_tests", None)
    if isinstance(members, list):
        for member in members:
            yield from tests_in(member)
    elif hasattr(suite, "id"):
        yield suite


class UnittestWatcher:
    """Listens to a TestResult. It keeps no test alive, since unittest frees each one after its run."""

    def __init__(self, suite: Any, result: Any) -> None:
        self.planned = [(str(test.id()), unittest_name(test)) for test in tests_in(suite)]
        self.current: dict[str, list[str]] = {}
        self.run = Run("unittest")
        self.listen(result, "startTest", self.start)
        self.listen(result, "addError", self.fail)
        self.listen(result, "addFailure", self.fail)
        self.listen(result, "addSubTest", self.end_subtest)
        self.listen(result, "addSkip", self.skip)
        self.listen(result, "addExpectedFailure", self.skip)

    def listen(self, result: Any, method: str, listener: Callable[..., object]) -> None:
        original: Any = getattr(result, method, None)

        def both(*args: Any, **kwargs: Any) -> Any:
            try:
                listener(*args)
            except (AttributeError, TypeError):  # A framework's own kind of test.
                self.run.add("partial")
            return original(*args, **kwargs)

        if original:
            setattr(result, method, both)

    def start(self, test: Any) -> list[str]:
        entry = self.current[test.id()] = self.run.add("passed", unittest_name(test))
        return entry

    def entry(self, test: Any) -> list[str]:
        return self.current.get(test.id()) or self.start(test)

    def fail(self, test: Any, *_: object) -> None:
        kind = type(test)
        if kind.__name__ == "_ErrorHolder":
            self.run.add("hook")
        elif kind.__name__ == "_SubTest":
            self.fail(test.test_case)
        else:
            self.entry(test)[0] = "unloaded" if kind.__module__ == "unittest.loader" else "failed"

    def end_subtest(self, test: Any, _subtest: object, error: object) -> None:
        if error is not None:
            self.fail(test)

    def skip(self, test: Any, *_: object) -> None:
        kind = type(test).__name__
        if kind == "_ErrorHolder":
            # "setUpClass (module.Class)" skipped all of its tests at once.
            prefix = test.id().partition("(")[2].rstrip(")") + "."
            for test_id, name in self.planned:
                if test_id.startswith(prefix) and test_id not in self.current:
                    self.run.add("skipped", name)
        elif kind != "_SubTest" and self.entry(test)[0] == "passed":
            self.entry(test)[0] = "skipped"


def patch_unittest(module: Any) -> None:
    call_suite = module.BaseTestSuite.__call__
    parse_arguments = module.TestProgram.parseArgs

    def run_suite(suite: Any, *args: Any, **kwargs: Any) -> Any:
        if Run.is_open or not args or not isinstance(args[0], module.TestResult):
            return call_suite(suite, *args, **kwargs)
        run = UnittestWatcher(suite, args[0]).run
        closing = "abandon"
        try:
            returned = call_suite(suite, *args, **kwargs)
            closing = "end"
            return returned
        finally:
            if getattr(args[0], "shouldStop", False):
                run.add("partial")
            run.close(closing)

    def parse_and_load(*args: Any, **kwargs: Any) -> Any:
        if Run.is_open:
            return parse_arguments(*args, **kwargs)
        return load_tests("unittest", lambda: parse_arguments(*args, **kwargs))

    module.BaseTestSuite.__call__ = run_suite
    module.TestProgram.parseArgs = parse_and_load
    if getattr(sys.modules["__main__"].__spec__, "name", "") == "doctest":
        patch_doctest_program()


def patch_doctest(module: Any) -> None:
    run_examples = module.DocTestRunner.run

    def run_docstring(runner: Any, test: Any, *args: Any, **kwargs: Any) -> Any:
        if Run.is_open or not test.examples:
            return run_examples(runner, test, *args, **kwargs)
        run = Run("doctest")
        outcome = "failed"
        try:
            counts = run_examples(runner, test, *args, **kwargs)
            if not counts.failed:
                outcome = "passed" if counts.attempted > getattr(counts, "skipped", 0) else "skipped"
            return counts
        finally:
            run.add(outcome, doctest_name(test.name))
            run.close("end")

    module.DocTestRunner.run = run_docstring


def patch_doctest_program() -> None:
    """`python -m doctest` never imports doctest. Its classes are defined by the time that it reads its arguments."""
    parser = sys.modules["argparse"].ArgumentParser
    parse = parser.parse_args

    def patch_and_parse(*args: Any, **kwargs: Any) -> Any:
        parser.parse_args = parse
        patch_doctest(sys.modules["__main__"])
        return parse(*args, **kwargs)

    parser.parse_args = patch_and_parse


def leave_environment() -> None:
    """Removes the hook's variables, so that tests see the user's environment and their children are not recorded."""
    for name in list(os.environ):
        if name.startswith("VISIDOG_RESULTS") or (name.startswith("BASH_FUNC_") and FOLDER in os.environ[name]):
            del os.environ[name]
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    others = [entry for entry in entries if os.path.abspath(entry) != FOLDER]
    if not others:
        del os.environ["PYTHONPATH"]
    elif others != entries:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)


class PatchOnImport:
    """Patches a test runner when it is imported, so that a program which runs no tests is not slowed down."""

    def __init__(self) -> None:
        self.patches = {"_pytest.config": patch_pytest, "unittest": patch_unittest, "doctest": patch_doctest}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.patches:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        # Other kinds of loader are shared between modules.
        if spec is None or type(spec.loader).__name__ != "SourceFileLoader":
            return spec
        execute = spec.loader.exec_module

        def execute_and_patch(module: Any) -> None:
            execute(module)
            del spec.loader.exec_module
            leave_environment()
            try:
                self.patches[name](module)
            except (AttributeError, KeyError):
                return  # An unknown version, or the project's own module. Its output is read instead.

        spec.loader.exec_module = execute_and_patch
        return spec


def install() -> None:
    inside_test = any(name in os.environ for name in os.environ.get("VISIDOG_RESULTS_UNLESS", "").split())
    if EVENTS and not inside_test and os.path.realpath(os.path.dirname(EVENTS)) == os.path.realpath(FOLDER):
        sys.meta_path.insert(0, PatchOnImport())


install()
