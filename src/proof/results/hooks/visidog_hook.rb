# Records RSpec and minitest runs. mod.rs describes the format.
# It requires nothing, since that could activate a gem before Bundler has chosen its version.

module VisidogHook
  EVENTS = ENV["VISIDOG_RESULTS"]
  # Tests may replace File with a fake.
  FILE = File

  class << self
    # Only the first reporter to start is recorded: any other belongs to a test.
    def start(reporter, runner)
      return if @reporter

      @reporter = reporter
      @pid = Process.pid
      @events = []
      write([["begin", runner]])
    end

    def recording?(reporter)
      reporter.equal?(@reporter) && Process.pid == @pid
    end

    def add(event, text = "")
      @events << [event, text]
    end

    def close(event)
      write(@events + [[event, ""]])
      @reporter = nil
    end

    def write(events)
      lines = events.map { |event, text| "#{@pid}\t#{event}\t#{text.to_s.b.tr("\r\n", "  ")}\n".b }
      FILE.open(EVENTS, "ab") { |file| file.syswrite(lines.join) }
    rescue SystemCallError
      nil
    end

    # Removes the hook's variables, so that tests see the user's environment and their children are not recorded.
    def leave_environment
      ENV.delete("VISIDOG_RESULTS")
      ENV.delete("VISIDOG_RESULTS_UNLESS")
      options = ENV["RUBYOPT"].to_s.sub(/-r\S*visidog_hook\.rb ?/, "")
      ENV["RUBYOPT"] = options.empty? ? nil : options
    end

    def add_examples(examples)
      # Equal names are numbered in the order of the source, whatever order they ran in.
      examples.sort_by { |example| example.metadata[:scoped_id].to_s.split(":").map(&:to_i) }.each do |example|
        result = example.execution_result
        outcome = { passed: "passed", failed: "failed", pending: "skipped" }[result.status]
        outcome = "passed" if result.pending_fixed
        add(outcome, example_name(example)) if outcome
      end
    end

    def example_name(example)
      # The description of `it { is_expected.to ... }` is made from values, which may change.
      own = example.metadata[:description_args].first.to_s
      file = File.expand_path(example.metadata[:rerun_file_path] || example.file_path)
      groups = example.example_group.parent_groups.reverse.map(&:description)
      [file, *groups, own.empty? ? "example" : own].join("::")
    end
  end

  module RSpecReporter
    def start(expected, *)
      @visidog_expected = expected
      VisidogHook.start(self, "rspec") unless RSpec.configuration.dry_run?
      super
    end

    def notify_non_example_exception(_error, context)
      (@visidog_errors ||= []) << context.to_s[/while loading (.+)\.$/, 1]
      super
    end

    def finish(*)
      if VisidogHook.recording?(self)
        errors = @visidog_errors || []
        errors.each { |file| file ? VisidogHook.add("unloaded", File.expand_path(file)) : VisidogHook.add("hook") }
        VisidogHook.add_examples(examples)
        stopped_early = examples.count { |example| example.execution_result.status } < @visidog_expected
        VisidogHook.add("partial") if stopped_early
        VisidogHook.close(stopped_early && errors.empty? && failed_examples.empty? ? "abandon" : "end")
      end
      super
    end
  end

  module MinitestReporter
    def start(*)
      VisidogHook.start(self, "minitest")
      super
    end

    def record(result)
      if VisidogHook.recording?(self)
        outcome = result.passed? ? "passed" : "failed"
        outcome = "skipped" if result.skipped?
        owner = result.respond_to?(:klass) ? result.klass : result.class.name
        (@visidog_tests ||= []) << ["#{owner}::#{result.name}", outcome]
      end
      super
    end

    def report(*)
      if VisidogHook.recording?(self)
        # A spec's method is `test_0003_title`. The number puts equal titles in order, and changes with any edit.
        (@visidog_tests || []).sort.each { |name, outcome| VisidogHook.add(outcome, name.b.sub(/::test_\d{4}_/, "::")) }
        VisidogHook.close("end")
      end
      super
    end
  end

  PATCHES = { "RSpec::Core::Reporter" => RSpecReporter, "Minitest::CompositeReporter" => MinitestReporter }.freeze

  inside_test = ENV["VISIDOG_RESULTS_UNLESS"].to_s.split.any? { |name| ENV.key?(name) }
  if EVENTS && !inside_test && RUBY_ENGINE == "ruby" && File.identical?(File.dirname(EVENTS), __dir__)
    name_of = Module.instance_method(:name)
    TracePoint.trace(:end) do |event|
      patch = PATCHES[name_of.bind(event.self).call]
      if patch
        event.self.send(:prepend, patch)
        leave_environment
      end
    end
  end
end
