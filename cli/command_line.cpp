#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>

#include <cfloat>
#include "benchmarks/suites.hpp"
#include "cli/commands.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"
#include "rnntlab/rnntlab.h"

namespace rnntlab::cli {
namespace {

constexpr const char* kFooter =
    R"(With no command: a short verify and bench on whatever this machine has, then a report.

Examples:
  rnntlab verify --load ./libmine.so
  rnntlab bench -N 1,16 -T 100:400:100 -U 40 -V 28,500 --baseline cuda-baseline
  rnntlab loss --case my_batch --out my_results

Exit status: 0 all passed; 1 a check failed, a result regressed or was lost, or nothing ran; 2 bad usage or input.)";

CLI::Option* add_list(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                      const std::string& help, const std::string& type) {
  return command.add_option(flag, values, help)->allow_extra_args(false)->type_name(type);
}

void add_axes(CLI::App& command, Options& options, bool with_tensors) {
  const char* group =
      with_tensors ? "Cases (each takes a list, 1,16; whole numbers also a range, 100:400:100)" : "Case";
  // An unset shell variable would otherwise run the default suite, and pass.
  const auto is_named = [](const std::string& name) {
    return name.empty() ? "expected a folder, got an empty name" : "";
  };
  auto* folder = command.add_option("--case", options.case_folder, "A folder of .npy tensors")
                     ->type_name("DIR")
                     ->check(is_named)
                     ->group(group);
  if (with_tensors) {
    command
        .add_option("--suite", options.suite,
                    "A suite file, or one of " + benchmarks::suite_names() + "; flags override it")
        ->type_name("NAME|FILE")
        ->group(group)
        ->excludes(folder);
  } else {
    folder->required();
  }
  for (const harness::Axis& axis : harness::axes()) {
    if (axis.describes_tensors && !with_tensors) continue;
    auto* option = add_list(command, axis.flag(), options.axes[axis.key], axis.help, "VALUE")->group(group);
    // As a bare flag, it is true.
    if (axis.get({}).is_boolean()) option->type_size(0, 1)->default_str("true");
  }
}

void add_backends(CLI::App& command, Options& options) {
  constexpr const char* kGroup = "Backends";
  add_list(command, "--backend", options.backends, "Which backends to use", "NAME|GLOB,")->group(kGroup);
  add_list(command, "--load", options.libraries, "A plugin, or a library with a peer's interface", "[NAME=]LIBRARY.so")
      ->group(kGroup);
  add_list(command, "--python", options.python_functions, "A PyTorch loss, or torchaudio, or torch-ctc",
           "MODULE|FILE.py:FUNCTION")
      ->group(kGroup);
  command.add_option("--python-device", options.python_device, "Where it runs; by default the GPU, if there is one")
      ->check(CLI::IsMember({"cpu", "cuda"}))
      ->group(kGroup);
  command.add_option("--grade", options.grade, "The accuracy that loaded kernels are held to")
      ->check(CLI::IsMember({"float32", "strict"}))
      ->group(kGroup);
  const auto check_index = [](std::string& text) {
    return CLI::Range(0, 1023)(text).empty()
               ? ""
               : "expected a GPU's index; to choose between the CPU and a GPU, use --backend or --python-device";
  };
  command.add_option("--device", options.device, "The GPU's index")
      ->check(CLI::Validator(check_index, ""))
      ->group(kGroup);
}

void add_fail_on(CLI::App& command, Options& options, const std::string& by_default) {
  const auto& kinds = kNames<harness::CaseKind>;
  command
      .add_option_function<std::string>(
          "--fail-on", [&options](const std::string& kind) { options.fail_on = value_named<harness::CaseKind>(kind); },
          "The last kind of input on which a failure counts; by default " + by_default)
      ->check(CLI::IsMember(std::vector<std::string>(kinds.begin(), kinds.end())));
}

void add_baseline(CLI::App& command, Options& options) {
  command.add_option("--baseline", options.baseline, "Show each speed-up over this backend")->type_name("NAME|GLOB");
}

void add_sweep_flags(CLI::App& command, Options& options) {
  constexpr unsigned kLongestTimeout = 1'000'000;
  add_axes(command, options, true);
  add_backends(command, options);
  add_fail_on(command, options, "corner, and hostile for a backend that claims to survive it");
  auto* out = command.add_option("--out", options.out, "Write a result file")->type_name("FILE.json");
  command.add_option("--junit", options.junit, "Write the outcomes for a CI dashboard")->type_name("FILE.xml");
  command.add_option("--shard", options.shard, "Run only the I-th of K parts of the cases, from 1")->type_name("I/K");
  command.add_flag("--resume", options.resume, "Keep the results that --out already holds, and run the rest")
      ->needs(out);
  command.add_flag("--require-gpu", options.require_gpu, "Fail if there is no GPU");
  add_list(command, "--require", options.requirements, "Fail on a skip of this type, option or size",
           "f16|dropout|T=1000,");
  command.add_option("--timeout", options.timeout_seconds, "Seconds for one call of a kernel; 0 for no limit")
      ->check(CLI::Range(0U, kLongestTimeout))
      ->capture_default_str();
  command.add_flag("--in-process", options.in_process, "Use no worker process, for a debugger: a crash ends the run");
}

void add_verify_flags(CLI::App& command, Options& options) {
  constexpr double kLongestShrink = 1e6;
  add_sweep_flags(command, options);
  command.add_flag("--verbose", options.verbose, "Print a line for every result");
  command.add_option("--failures", options.diagnosis.folder, "Where shrunk failures are saved as case folders")
      ->type_name("DIR")
      ->capture_default_str();
  command.add_option("--shrink-seconds", options.diagnosis.shrink_seconds, "Time to shrink each finding; 0 saves none")
      ->check(CLI::Range(0.0, kLongestShrink))
      ->capture_default_str();
  command.add_flag("--for-sanitizer", options.for_sanitizer,
                   "In process, with no guards or poison, so that compute-sanitizer sees a kernel's own faults");
}

void add_folder_flags(CLI::App& command, Options& options) {
  add_axes(command, options, false);
  add_backends(command, options);
  command.add_option("--out", options.out, "Where to write the results")->type_name("DIR")->required();
}

}  // namespace

int parse_and_run(const std::vector<std::string>& arguments, const Embedding& embedding) {
  Options options;
  options.embedding = embedding;
  for (const std::string& argument : arguments) {
    options.command_line += (options.command_line.empty() ? "" : " ") + harness::shell_quoted(argument);
  }
  CLI::App app("Verifies, times and profiles transducer and CTC loss kernels.", "rnntlab");
  app.footer(kFooter);
  app.set_version_flag("--version", fmt::format("rnntlab {} ({})", rnntlab_version(), harness::build_commit()));
  app.require_subcommand(0, 1);

  std::function<int(const Options&)> chosen = tour_command;
  const auto add = [&](const char* name, const char* help, int (*run)(const Options&)) -> CLI::App& {
    return *app.add_subcommand(name, help)->footer("")->callback([&chosen, &options, name, run] {
      chosen = run;
      options.command = name;
    });
  };
  add_backends(add("list", "Show the backends, what each supports, and why one is unavailable", list_command), options);
  add_verify_flags(add("verify", "Check backends against the float64 reference", verify_command), options);

  CLI::App& bench = add("bench", "Time backends, and check what the timed runs wrote", bench_command);
  add_sweep_flags(bench, options);
  add_baseline(bench, options);
  bench.add_flag("--forward-only", options.mode.forward_only, "Time the costs alone, with no gradients");
  bench.add_flag("--wall-clock", options.mode.wall_clock, "Time by the wall clock, with the host's time in it");
  bench.allow_extras()->footer(
      "Also --benchmark_filter=REGEX, --benchmark_repetitions=COUNT and --benchmark_context=KEY=VALUE.");

  CLI::App& profile = add("profile", "Run each case once under NVTX ranges, for Nsight", profile_command);
  add_axes(profile, options, true);
  add_backends(profile, options);

  add_folder_flags(add("loss", "Write the costs and gradients of a case folder", loss_command), options);

  CLI::App& align = add("align", "Write each label's frame on the best path, and the paths' scores", align_command);
  add_folder_flags(align, options);
  align.add_option("--chunk", options.chunk_frames, "CTC: stream the scores this many frames at a time")
      ->type_name("FRAMES")
      ->check(CLI::Range(std::int64_t{1}, kMaxExtent));
  CLI::Option* wildcard =
      align.add_option("--wildcard", options.wildcard.label, "CTC: a label that is no class, and matches any frame")
          ->type_name("LABEL")
          ->check(CLI::Range(std::int64_t{0}, kMaxExtent));
  align
      .add_option("--wildcard-log-prob", options.wildcard.log_prob,
                  "The wildcard's log-prob in each frame; 0 by default")
      ->type_name("NUMBER")
      ->check(CLI::Range(-FLT_MAX, 0.0F))
      ->needs(wildcard);

  CLI::App& report = add("report", "Turn result files into a page or a table", report_command);
  report.add_option("files", options.files, "Result files: shards, or a verify and a bench")->required();
  report.add_option("--out", options.out, "The report")->type_name("FILE.html|.md|.csv|.svg")->required();
  add_baseline(report, options);
  add_fail_on(report, options, "the strictest that the runs had");

  CLI::App& compare = add("compare", "Find regressions between two result files", compare_command);
  compare.add_option("files", options.files, "OLD.json NEW.json")->expected(2)->required();
  compare.add_option("--threshold", options.threshold_percent, "The slowdown that counts")
      ->type_name("PERCENT")
      ->capture_default_str();
  compare.add_flag("--allow-lost", options.allow_lost,
                   "Pass even if the new run was interrupted, or has skipped or left out what the old one checked");
  compare.add_flag("--allow-noisy", options.allow_noisy, "Pass even if the noise could hide a slowdown");
  compare.add_option("--out", options.out, "Write the comparison")->type_name("FILE.md|.json");
  add_fail_on(compare, options, "the new run's");

  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend() - 1));
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw harness::UsageError("{}; see --help", error.what());
  }
  options.benchmark_flags = bench.remaining();
  return chosen(options);
}

int run_command_line(const std::vector<std::string>& arguments, const Embedding& embedding) {
  int status = kCheckFailed;
  try {
    status = parse_and_run(arguments, embedding);
  } catch (const harness::Interrupted&) {
    status = kInterrupted;
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "rnntlab: there is not enough memory for this case\n");
    status = kBadUsage;
  } catch (const std::exception& error) {
    fmt::print(stderr, "rnntlab: {}\n", error.what());
    if (dynamic_cast<const harness::UsageError*>(&error) != nullptr) status = kBadUsage;
  }
  // A table that a full disk swallowed must not pass for one that was written.
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    std::fputs("rnntlab: standard output cannot be written\n", stderr);
    if (status == kAllPassed) status = kBadUsage;
  }
  return status;
}

}  // namespace rnntlab::cli
