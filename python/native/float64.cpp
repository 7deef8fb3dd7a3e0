#include "python/native/float64.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "api/call.hpp"
#include "python/native/threads.hpp"
#include "reference/ctc.hpp"
#include "reference/transducer.hpp"

namespace nb = nanobind;

namespace rnntlab::python {
namespace {

/// (frames, rows for each frame, V).
using Rows = nb::ndarray<double, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

/// Remembers which options have been read, so that one which the reference does not know is refused and not ignored.
class Options {
 public:
  explicit Options(const nb::dict& given) : unread_(nb::cast<nb::dict>(given.attr("copy")())) {}

  template <class Value>
  Value take(const char* name, const Value& otherwise = {}) {
    return unread_.contains(name) ? nb::cast<Value>(unread_.attr("pop")(name)) : otherwise;
  }

  void require_all_taken() const {
    if (unread_.empty()) return;
    throw api::BadArgument(nb::cast<std::string>(unread_.keys()[0]) + ": float64 scores do not take this option");
  }

 private:
  nb::dict unread_;
};

reference::Variant take_variant(Options& options, const Rows& scores) {
  reference::Variant variant{reference::topology_named(options.take<std::string>("topology", "regular")),
                             options.take<std::vector<int>>("durations"),
                             options.take<std::vector<int>>("big_blank_durations"),
                             options.take<double>("sigma"),
                             options.take<double>("delay_penalty"),
                             options.take<bool>("hat")};
  variant.range_starts = options.take<std::vector<int>>("range_starts");
  variant.range_width = variant.range_starts.empty() ? 0 : static_cast<int>(scores.shape(1));
  return variant;
}

/// Returns the cost, and fills `gradient` if there is one. The caller has checked the labels and the options. With
/// "range_starts" among them, each frame's rows are those of its range.
template <bool kIsTransducer>
double solve(const Rows& scores, const std::vector<int>& labels, const nb::dict& given,
             const std::optional<Rows>& gradient, int threads) {
  Options options(given);
  const reference::Variant variant = take_variant(options, scores);
  const auto fastemit_lambda = options.take<double>("fastemit_lambda");
  const auto frames = static_cast<int>(scores.shape(0));
  const auto width = static_cast<Eigen::Index>(scores.shape(2));
  const auto first_column = [&](int t) { return variant.range_width > 0 ? variant.range_starts[t] : 0; };
  const auto row_of = [&](const Rows& rows, int t, int j) { return Eigen::Map<reference::Row>(&rows(t, j, 0), width); };
  reference::Utterance utterance{
      frames, labels, options.take<int>("blank"), options.take<std::string>("input", "logits") == "logits",
      [&](int t, int u, reference::Row& row) { row = row_of(scores, t, u - first_column(t)); }};
  options.require_all_taken();

  const nb::gil_scoped_release released;
  const Threads limit(threads);
  const std::unique_ptr<reference::Solution> solution =
      kIsTransducer ? std::make_unique<reference::Transducer>(std::move(utterance), variant)
                    : reference::solve_ctc(std::move(utterance));
  reference::Row row(width);
  for (int t = 0; gradient && t < frames; ++t) {
    for (int j = 0; j < static_cast<int>(scores.shape(1)); ++j) {
      row.setZero();
      if (first_column(t) + j <= std::ssize(labels)) solution->gradient(t, first_column(t) + j, fastemit_lambda, row);
      row_of(*gradient, t, j) = row;
    }
  }
  return solution->cost();
}

}  // namespace

void bind_float64(nb::module_& module) {
  const auto define = [&](const char* name, auto function) {
    module.def(name, function, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  };
  define("solve_transducer", solve<true>);
  define("solve_ctc", solve<false>);
}

}  // namespace rnntlab::python
