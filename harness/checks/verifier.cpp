// A case is first run under the worst conditions. If that fails, kinder ones show whether they were the cause. If it
// passes, a small case is run again in ways that each change one thing, and the check is named for what changed.
#include "harness/checks/verifier.hpp"

#include <fmt/core.h>

#include <cmath>

#include "harness/checks/check_names.hpp"
#include "harness/checks/judge.hpp"
#include "harness/checks/path_audit.hpp"
#include "harness/loaders/adapter.hpp"
#include "harness/run/watchdog.hpp"

namespace rnntlab::harness {
namespace {

constexpr std::int64_t kMostElementsToProbe = 1 << 18;
constexpr std::int64_t kMostElementsToRerun = 1 << 26;
/// As floats, about 12: a number that no max or comparison discards, as they may a NaN.
constexpr std::uint8_t kFiniteByte = 0x41;

/// The same batch with other scores.
Batch changed(Batch batch, const std::function<void(std::int64_t n, std::span<float> row)>& change) {
  batch.spec.scores = ScorePattern::kRandom;
  batch.source = [source = batch.source, change, classes = batch.classes()](std::int64_t n, int t, int u, float* row) {
    source(n, t, u, row);
    change(n, {row, static_cast<std::size_t>(classes)});
  };
  return batch;
}

class Verifier {
 public:
  Verifier(const Backend& backend, const Oracle& oracle, const RunOptions& options)
      : backend_(backend),
        info_(backend.info()),
        oracle_(oracle),
        options_(options),
        placement_(backend, oracle.batch(), options.for_sanitizer ? Room::kExact : Room::kGuarded) {}

  void verify(Result& result) {
    placement_.upload(oracle_.batch(), Padding::kNan);
    first_ = run_plainly(oracle_);
    check_surroundings();
    const std::int64_t elements =
        std::max(placement_.order().rows() * oracle_.batch().classes(), oracle_.batch().live_cells());
    if (!first_.passed() && elements <= kMostElementsToRerun) blame_conditions();
    if (first_.passed() && elements <= kMostElementsToRerun && info_.has(kAligns)) {
      first_.record(check::kAlignment,
                    audit_paths(oracle_, align_placed(backend_, oracle_.batch(), placement_, options_)));
    }
    if (first_.passed() && elements <= kMostElementsToProbe) probe();
    apply(first_, result);
    result.properties = properties_;
  }

 private:
  void prepare(std::uint8_t workspace_byte = kPoisonByte) const {
    if (options_.for_sanitizer) return;
    placement_.poison_outputs();
    placement_.workspace().fill(workspace_byte);
  }

  template <class Call>
  void invoke(const Call& call) const {
    const Watchdog watchdog(options_.timeout_seconds);
    call();
    placement_.device().synchronise();
  }

  Judgement judge_all(const Oracle& oracle) const { return judge(oracle, info_, placement_, &placement_.gradients()); }

  Judgement run_plainly(const Oracle& oracle, std::uint8_t workspace_byte = kPoisonByte) const {
    prepare(workspace_byte);
    invoke([&] { require(backend_.run(placement_.problem())); });
    return judge_all(oracle);
  }

  void run_on(void* stream) const {
    Problem problem = placement_.problem();
    problem.stream = stream;
    require(backend_.run(problem));
  }

  /// These go first, since wrong values may only follow from them.
  void check_surroundings() {
    const std::size_t earlier = first_.failures.size();
    const auto guard = placement_.broken_guard();
    const auto input = placement_.altered_input();
    first_.record(check::kGuards, guard ? std::optional(Failure{check::kGuards, "write", *guard}) : std::nullopt);
    first_.record(
        check::kInputsAltered,
        input ? std::optional(Failure{check::kInputsAltered, *input, "changed its input " + *input}) : std::nullopt);
    std::rotate(first_.failures.begin(), first_.failures.begin() + static_cast<std::ptrdiff_t>(earlier),
                first_.failures.end());
  }

  void blame_conditions() {
    const Failure symptom = first_.failures.front();
    if (symptom.check == check::kGuards || symptom.check == check::kInputsAltered) return;
    const auto blame = [&](const char* check, const char* condition) {
      first_.failures.clear();
      first_.record(check, Failure{check, "changes the result", fmt::format("{}: {}", condition, symptom.message)});
    };
    if (run_plainly(oracle_, 0).passed())
      return blame(check::kWorkspace, "right only if the workspace starts as zeros");
    placement_.upload(oracle_.batch(), Padding::kZero);
    const Judgement kindest = run_plainly(oracle_, 0);
    if (kindest.passed()) return blame(check::kPaddingRead, "right only if the padding holds zeros");
    // It has a fault of its own, which NaN from the padding might have hidden.
    first_.failures = kindest.failures;
    first_.error_map = kindest.error_map;
  }

  /// What is wrong with a rerun. With `same_bits`, a deterministic backend must also repeat the first run exactly.
  std::optional<std::string> fault_of(const Judgement& rerun, bool same_bits) const {
    if (!rerun.passed()) return rerun.failures.front().message;
    if (same_bits && repeats_ && rerun.bits != first_.bits) return "the outputs' bits differ from the first run's";
    return std::nullopt;
  }

  template <class Rerun>
  void require_right(const char* check, const char* condition, bool same_bits, const Rerun& rerun) {
    if (!first_.passed()) return;
    std::optional<std::string> fault;
    try {
      fault = fault_of(rerun(), same_bits);
    } catch (const BackendError& error) {
      fault = error.what();
    }
    record(check, condition, fault);
  }

  void record(const char* check, const char* condition, const std::optional<std::string>& fault) {
    first_.record(check,
                  fault ? std::optional(Failure{check, "changes the result", fmt::format("{}: {}", condition, *fault)})
                        : std::nullopt);
  }

  /// A property that a correct kernel may lack fails only a backend that claims it.
  void measure(const char* check, Feature claim, const char* condition, const std::optional<std::string>& fault) {
    properties_[check] = !fault;
    if (info_.has(claim)) record(check, condition, fault);
  }

  void probe() {
    probe_determinism();
    require_right(check::kWorkspace, "with other bytes in the workspace", true,
                  [&] { return run_plainly(oracle_, kFiniteByte); });
    probe_calling_modes();
    if (first_.passed() && info_.device == DeviceKind::kCuda) probe_streams();
    require_right(check::kPaddingRead, "with other values in the padding", true, [&] {
      placement_.upload(oracle_.batch(), Padding::kLarge);
      return run_plainly(oracle_);
    });
    probe_address_cache();
    probe_isolation();
    check_surroundings();
    if (!info_.has(kInPlace)) return;
    require_right(check::kInPlace, "with the gradient written over the scores", false, [&] {
      Problem problem = placement_.problem();
      problem.gradients = placement_.scores().data();
      placement_.upload(oracle_.batch(), Padding::kNan);
      prepare();
      invoke([&] { require(backend_.run(problem)); });
      return judge(oracle_, info_, placement_, &placement_.scores());
    });
  }

  void probe_determinism() {
    const Judgement again = run_plainly(oracle_);
    if (!again.passed())
      return record(check::kDeterminism, "on a second, identical run", again.failures.front().message);
    const bool same = again.bits == first_.bits;
    // A kernel with atomics may repeat itself by luck, so only one that claims to is held to it later.
    repeats_ = same && info_.has(kDeterministic);
    measure(check::kDeterminism, kDeterministic, "on a second, identical run",
            same ? std::nullopt : std::optional<std::string>("the outputs' bits differ"));
  }

  void probe_calling_modes() {
    const Problem& whole = placement_.problem();
    if (info_.has(kCostsOnly)) {
      require_right(check::kCostsOnly, "without a gradient buffer", false, [&] {
        Problem problem = whole;
        problem.gradients = nullptr;
        prepare();
        invoke([&] { require(backend_.run(problem)); });
        return judge(oracle_, info_, placement_, nullptr);
      });
    }
    if (info_.has(kForwardBackward)) {
      require_right(check::kForwardBackward, "as a forward and two backwards", false, [&] {
        prepare();
        invoke([&] {
          Tape tape;
          require(backend_.forward(whole, tape));
          require(backend_.backward(tape, nullptr, whole.gradients, nullptr));
          placement_.gradients().fill(kUnwrittenByte);
          require(backend_.backward(tape, whole.weights, whole.gradients, nullptr));
        });
        return judge_all(oracle_);
      });
    }
  }

  void probe_streams() {
    Device& device = placement_.device();
    const Buffer& scores = placement_.scores();
    const Memory late_scores = device.allocate(scores.bytes());
    const StreamWork work = [&](void* stream) { run_on(stream); };
    device.copy(late_scores.get(), scores.data(), scores.bytes());
    scores.fill(kFiniteByte);
    prepare();
    invoke([&] { device.run_behind_copy(scores.data(), late_scores.get(), scores.bytes(), work); });
    measure(check::kStream, kStreamOrdered, "with its scores still on their way in its stream",
            fault_of(judge_all(oracle_), true));

    if (dynamic_cast<const AllocatingAdapter*>(&backend_) != nullptr) return;
    bool captured = false;
    invoke([&] { captured = device.run_as_graph(work, [&] { prepare(); }); });
    measure(check::kGraph, kGraphSafe, "in a CUDA graph",
            captured ? fault_of(judge_all(oracle_), true) : "it could not be captured");
  }

  void probe_address_cache() {
    if (!first_.passed()) return;
    const int blank = oracle_.batch().blank;
    const Oracle other(changed(oracle_.batch(), [=](std::int64_t, std::span<float> row) { row[blank] -= 1; }));
    require_right(check::kAddressCache, "with new scores at the same address", false,
                  [&] { return run_on_scores_of(other); });
    if (first_.passed()) return;
    // A kernel at the edge of its bound may fail on the new scores wherever they lie.
    Verifier elsewhere(backend_, other, options_);
    Judgement there = elsewhere.run_on_scores_of(other);
    if (there.passed()) return;
    there.failures.front().message.insert(0, "with 1 taken from each blank's score: ");
    first_.failures = {there.failures.front()};
  }

  void probe_isolation() {
    if (oracle_.batch().utterances() == 1) return;
    require_right(check::kIsolation, "with NaN scores in utterance 0", false, [&] {
      return run_on_scores_of(Oracle(changed(oracle_.batch(), [](std::int64_t n, std::span<float> row) {
        if (n == 0) std::fill(row.begin(), row.end(), NAN);
      })));
    });
  }

  Judgement run_on_scores_of(const Oracle& other) {
    placement_.upload(other.batch(), Padding::kNan);
    return run_plainly(other);
  }

  const Backend& backend_;
  const BackendInfo& info_;
  const Oracle& oracle_;
  const RunOptions& options_;
  Placement placement_;
  Judgement first_;
  bool repeats_ = false;
  std::map<std::string, bool> properties_;
};

}  // namespace

void verify(const Backend& backend, const Oracle& oracle, const RunOptions& options, Result& result) {
  Verifier(backend, oracle, options).verify(result);
}

}  // namespace rnntlab::harness
