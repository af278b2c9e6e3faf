// Records node:test, jest, vitest and mocha runs. mod.rs describes the format.
// Every Node.js that a proof starts loads this file, so it keeps to old syntax and never throws.
'use strict';

// Tests may replace these with fakes.
const { appendFileSync, readFileSync, realpathSync, statSync } = require('fs');
const path = require('path');

const EVENTS = process.env.VISIDOG_RESULTS;
const PID = process.pid;
const DECLARATION = /^\s*(await )?(test|it|describe|suite)(\.\w+)?\(/m;

function safely(action) {
  return function () {
    try {
      return action.apply(this, arguments);
    } catch (error) {
      return undefined;
    }
  };
}

const send = safely((events) => {
  const lines = events.map(([event, text]) => `${PID}\t${event}\t${String(text || '').replace(/[\r\n]+/g, ' ')}\n`);
  appendFileSync(EVENTS, lines.join(''));
});

// `report` gives the run's events as the process exits. If it fails, the runner's output is read instead.
function record(runner, report) {
  send([['begin', runner]]);
  process.on('exit', (code) => send(safely(report)(code) || [['cancel']]));
}

// Removes the hook's variables, so that tests see the user's environment and their children are not recorded.
function leaveEnvironment() {
  delete process.env.VISIDOG_RESULTS;
  delete process.env.VISIDOG_RESULTS_UNLESS;
  const options = (process.env.NODE_OPTIONS || '').replace(/--require "[^"]*visidog_hook\.cjs" ?/, '');
  if (options) process.env.NODE_OPTIONS = options;
  else delete process.env.NODE_OPTIONS;
}

// A run that stops early after a failure has bailed. One that stops early without a failure was abandoned.
function closing(events, isComplete) {
  if (isComplete) return events.concat([['end']]);
  const hasFailed = events.some(([event]) => ['failed', 'hook', 'unloaded'].includes(event));
  return events.concat([['partial'], [hasFailed ? 'end' : 'abandon']]);
}

// Each test file has a process of its own, and is recorded as a run.
function watchNodeTest(file, source) {
  leaveEnvironment();
  const events = [];
  const open = [];
  let root;
  let isListening = false;
  let waiting = 0;
  let ranToEnd = false;

  const finish = (outcome) => (test) => {
    const details = test.details || {};
    const failure = details.error && details.error.failureType;
    const entry = open[test.nesting];
    const inner = entry && entry.name === test.name ? entry.inner : [];
    open.length = Math.min(open.length, test.nesting);
    const parent = open[test.nesting - 1];
    const into = parent ? parent.inner : events;
    if (test.nesting === 0) waiting -= 1;

    if (details.type === 'suite') {
      for (const [event, name] of inner) into.push([event, `${test.name}::${name}`]);
      if (outcome === 'failed' && failure !== 'subtestsFailed' && failure !== 'cancelledByParent' && !test.todo) {
        into.push(['hook', '']);
      }
    } else if (failure === 'hookFailed' && (test.name === file || test.name === '<root>')) {
      into.push(['hook', '']);
    } else if (test.skip !== 'test name does not match pattern') {
      // Subtests are dropped here: a failed one has failed its test.
      const isSkipped = [test.skip, test.todo, test.expectFailure].some((mark) => mark !== undefined && mark !== false);
      into.push([isSkipped ? 'skipped' : outcome, test.name]);
    }
  };

  // There is no public way to listen to the running tests, short of replacing the user's reporter. But each test
  // is an async resource, and the first one, the root, has the stream of events once the second is made.
  const hook = require('async_hooks').createHook({
    init: safely((id, type, trigger, resource) => {
      if (type !== 'Test' || isListening) return;
      if (!root) root = resource;
      if (!root.reporter) return;
      isListening = true;
      hook.disable();
      root.reporter.on('test:enqueue', safely((test) => (waiting += test.nesting === 0 ? 1 : 0)));
      root.reporter.on('test:start', safely((test) => (open[test.nesting] = { name: test.name, inner: [] })));
      root.reporter.on('test:pass', safely(finish('passed')));
      root.reporter.on('test:fail', safely(finish('failed')));
    }),
  });
  hook.enable();
  process.once('beforeExit', () => (ranToEnd = true));

  record('node:test', (code) => {
    if (root && !root.reporter) return undefined;
    const named = events.map(([event, name]) => [event, `${file}::${name}`]);
    if (named.length === 0 && code !== 0) return [['unloaded', file], ['end']];
    if (isListening) return closing(named, ranToEnd || waiting <= 0);
    const declaresTests = source.includes('node:test') && DECLARATION.test(source);
    if (declaresTests && !ranToEnd) return [['abandon']];
    return process.env.NODE_TEST_CONTEXT ? [['passed', file], ['end']] : undefined;
  });
}

// Jest adds each file's results to one object, whatever reporters it has.
function watchJest() {
  const Module = require('module');
  const load = Module._load;
  let isRecording = false;
  const keep = safely((results) => {
    if (isRecording) return;
    isRecording = true;
    Module._load = load;
    leaveEnvironment();
    record('jest', () => jestEvents(results));
  });
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    if (request !== '@jest/test-result' || typeof loaded.makeEmptyAggregatedTestResult !== 'function') return loaded;
    return Object.assign({ __esModule: true }, loaded, {
      makeEmptyAggregatedTestResult() {
        const results = loaded.makeEmptyAggregatedTestResult();
        keep(results);
        return results;
      },
    });
  };
}

function jestEvents(results) {
  // No test file ran, as with --listTests.
  if (results.numTotalTestSuites === 0) return undefined;
  const events = [];
  for (const file of results.testResults) {
    for (const test of file.testResults) {
      let outcome = ['passed', 'failed'].includes(test.status) ? test.status : 'skipped';
      if (test.failing && outcome !== 'skipped') outcome = outcome === 'passed' ? 'skipped' : 'passed';
      events.push([outcome, [file.testFilePath, ...test.ancestorTitles, test.title].join('::')]);
    }
    if (file.testExecError) events.push([file.testResults.length > 0 ? 'hook' : 'unloaded', file.testFilePath]);
  }
  return closing(events, results.testResults.length >= results.numTotalTestSuites);
}

// Vitest hands its state to the sequencer, just before it runs the files.
function watchVitest(program) {
  leaveEnvironment();
  const api = require('url').pathToFileURL(path.join(path.dirname(program), 'dist', 'node.js'));
  const patch = ({ BaseSequencer }) => {
    const sort = BaseSequencer.prototype.sort;
    BaseSequencer.prototype.sort = function (files) {
      BaseSequencer.prototype.sort = sort;
      const vitest = this.ctx;
      const isTestRun = !process.argv.includes('bench') && !process.argv.includes('list');
      if (isTestRun) record('vitest', () => vitestEvents(vitest.state.getFiles()));
      return sort.apply(this, arguments);
    };
  };
  import(api.href).then(patch).catch(() => {});
}

function vitestEvents(files) {
  if (files.length === 0) return undefined;
  const events = [];
  let isComplete = true;
  const visit = (task, name) => {
    const result = task.result || {};
    if (task.tasks) {
      task.tasks.forEach((inner) => visit(inner, `${name}::${inner.name}`));
      const isFile = name === task.filepath && task.tasks.length === 0;
      const hasOwnError = result.state === 'fail' && (result.errors || []).length > 0;
      if (hasOwnError) events.push([isFile ? 'unloaded' : 'hook', name]);
    } else if (result.state === 'pass') {
      events.push([task.fails ? 'skipped' : 'passed', name]);
    } else if (result.state === 'fail') {
      events.push([task.fails ? 'passed' : 'failed', name]);
    } else if ([task.mode, result.state].some((state) => state === 'skip' || state === 'todo')) {
      events.push(['skipped', name]);
    } else {
      isComplete = false;
    }
  };
  const key = (file) => `${file.filepath} ${file.projectName}`;
  files.sort((a, b) => (key(a) < key(b) ? -1 : 1)).forEach((file) => visit(file, file.filepath));
  return closing(events, isComplete);
}

// Mocha's runner is an event emitter, and its first event is `start`.
function watchMocha() {
  const emitter = require('events').prototype;
  const emit = emitter.emit;
  const listen = safely((runner) => {
    emitter.emit = emit;
    leaveEnvironment();
    const events = [];
    const seen = new Map();
    let hasEnded = false;
    const add = (outcome) =>
      safely((test) => {
        if (test.type !== 'test' && outcome === 'failed') return events.push(['hook']);
        // A test that calls `done` twice passes and then fails.
        if (seen.has(test)) return (seen.get(test)[0] = outcome);
        seen.set(test, [outcome, [test.file, ...test.titlePath()].filter(Boolean).join('::')]);
        return events.push(seen.get(test));
      });
    runner.on('pass', add('passed')).on('fail', add('failed')).on('pending', add('skipped'));
    runner.on('end', () => (hasEnded = true));
    record('mocha', () => {
      if (seen.size < runner.total) events.push(['partial']);
      return closing(events, hasEnded || (seen.size > 0 && seen.size >= runner.total));
    });
  });
  emitter.emit = function (event) {
    if (event === 'start' && this.suite && typeof this.runSuite === 'function') listen(this);
    return emit.apply(this, arguments);
  };
}

safely(() => {
  const isInsideTest = (process.env.VISIDOG_RESULTS_UNLESS || '').split(' ').some((name) => name in process.env);
  if (!EVENTS || isInsideTest || realpathSync(path.dirname(EVENTS)) !== realpathSync(path.dirname(__dirname))) return;
  if (!require('worker_threads').isMainThread) return;
  if (process.execArgv.includes('--test') && !process.env.NODE_TEST_CONTEXT) {
    // Without isolation the files have no processes of their own, and the output is read instead.
    if (/test-isolation[= ]none/.test(process.execArgv.join(' '))) leaveEnvironment();
    return;
  }

  const program = realpathSync(process.argv[1]);
  if (/\/vitest\/vitest\.mjs$/.test(program)) return watchVitest(program);
  if (/\/mocha\/(bin|lib\/cli)\/[^/]+$/.test(program)) return watchMocha();
  if (/\/(jest|jest-cli)\/bin\/jest\.js$|\/scripts\/test\.js$/.test(program) && program.includes('/node_modules/')) {
    return watchJest();
  }
  const source = statSync(program).size < 1e6 ? readFileSync(program, 'utf8') : '';
  // A script that calls `run()` only starts the test files.
  const startsFiles = /\brun\b[\w\s,]*\}[^\n]*node:test|node:test['"]\)\.run\b|\btest\.run\(/.test(source);
  const importsTests = /(from|require\(|import\()\s*['"]node:test['"]/.test(source);
  const isTestFile = importsTests && !startsFiles && !program.includes('/node_modules/');
  if (process.env.NODE_TEST_CONTEXT || isTestFile) watchNodeTest(program, source);
})();
