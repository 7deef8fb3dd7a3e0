#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "harness/cases/op.hpp"
#include "harness/sweeps/service.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::cli {
namespace {

/// How a Python function for each of these backends' operations is called.
reports::Table signature_table(const std::vector<harness::BackendCard>& cards) {
  reports::Table table{{"op", "a Python function's arguments", "keywords that it may declare"}, {}};
  for (const harness::Op* op : harness::ops()) {
    if (std::ranges::count(cards, op->name(), &harness::BackendCard::operation) == 0) continue;
    std::vector<std::string> arguments;
    for (const api::TensorInfo& tensor : op->description().tensors) {
      // An optional input before the lengths, such as the bias, cannot be left out of a signature.
      const bool has_default =
          tensor.role == api::Role::kOptionalInput && std::ranges::count(arguments, "label_lengths") > 0;
      if (api::is_input(tensor.role)) arguments.push_back(tensor.name + (has_default ? "=None" : ""));
    }
    std::vector<std::string> keywords;
    for (const api::OptionInfo& option : op->description().options) {
      if (option.name != "input" && option.name != "blank" && option.name != "fastemit_lambda")
        keywords.push_back(option.name);
    }
    table.rows.push_back({op->name(),
                          fmt::format("{}, *, blank, fastemit_lambda{}", fmt::join(arguments, ", "),
                                      op->name() == "ranges" ? ", range_width" : ""),
                          fmt::format("{}", fmt::join(keywords, " "))});
  }
  return table;
}

}  // namespace

int list_command(const Options& options) {
  harness::Worker worker{[&] { return std::make_unique<harness::Service>(make_catalogue(options), harness::Job{}); },
                         true};
  const harness::Run run = harness::start_run(worker, "list");
  const auto cards = options.backends.empty() ? run.backends : chosen_backends(options, run.backends, true);
  reports::Table features{{"backend", "features and claims"}, {}};
  for (const auto& card : cards) features.rows.push_back({card.name, fmt::format("{}", fmt::join(card.features, " "))});
  fmt::print("{}\n\n{}\n{}\n{}", reports::machine_line(run), as_text(reports::backend_table(cards)), as_text(features),
             as_text(signature_table(cards)));
  return kAllPassed;
}

}  // namespace rnntlab::cli
