// The commands that compute something from a user's case folder and write it to another.
#include <algorithm>

#include "harness/cases/case_folder.hpp"
#include "harness/cli/commands.hpp"
#include "harness/files.hpp"
#include "harness/run/trial.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::cli {
namespace {

namespace fs = std::filesystem;
using harness::Batch;
using harness::UsageError;

Batch the_one_case(const Options& options) {
  const std::vector<harness::CaseSpec> cases = chosen_cases(options, "");
  if (cases.size() != 1)
    throw UsageError("this command takes one value for each flag, not a sweep of {}", cases.size());
  return harness::make_batch(cases.front());
}

/// The one named, or else the first that can take the case, in the folder's own layout if there is one.
const Backend& the_one_backend(const Options& options, const harness::Catalogue& catalogue, const Batch& batch) {
  std::vector<harness::BackendCard> cards = chosen_backends(options, catalogue.cards(), false);
  if (!options.backends.empty() && cards.size() != 1)
    throw UsageError("--backend: matches {} backends, not one", cards.size());
  const bool packed = harness::folder_row_order(batch).shape(1).size() == 2;
  std::stable_partition(cards.begin(), cards.end(),
                        [&](const auto& card) { return (card.layout == "compact") == packed; });
  std::string reasons;
  for (const harness::BackendCard& card : cards) {
    const Backend& backend = catalogue.find(card.name);
    std::optional<std::string> reason = harness::reason_to_skip(backend, batch.spec);
    if (!reason) reason = harness::reason_to_skip(backend, batch);
    if (!reason) return backend;
    reasons += fmt::format("\n  {}: {}", card.name, *reason);
  }
  throw UsageError("no chosen backend can take this case:{}", reasons);
}

/// In the order and width of scores.npy, whatever the backend's layout.
std::vector<float> gather_gradients(const Batch& batch, const harness::Placement& placement,
                                    const harness::RowOrder& order) {
  std::vector<float> gradients(order.rows() * batch.classes());
  placement.visit_rows(placement.gradients(), [&](std::span<const harness::GradientRow> rows) {
    for (const harness::GradientRow& row : rows) {
      const auto [n, t, u, live] = row.place;
      if (!live) continue;
      float* out = gradients.data() + order.row(n, t, u) * batch.classes();
      if (!is_gathered(placement.problem().layout)) {
        std::copy(row.values.begin(), row.values.end(), out);
        continue;
      }
      out[batch.blank] = row.values[0];
      if (u < batch.lengths[n].labels) out[batch.labels[n][u]] = row.values[1];
    }
  });
  return gradients;
}

}  // namespace

int loss_command(const Options& options) {
  const Batch batch = the_one_case(options);
  const harness::Catalogue catalogue = make_catalogue(options);
  const Backend& backend = the_one_backend(options, catalogue, batch);
  harness::OutputFile cost_file(fs::path(options.out) / "costs.npy");
  harness::OutputFile gradient_file(fs::path(options.out) / "grads.npy");

  harness::Placement placement(backend, batch, false);
  placement.upload(batch, harness::Padding::kZero);
  placement.poison_outputs();
  harness::require(backend.run(placement.problem()));
  placement.device().synchronise();

  const std::vector<float> costs = placement.read_costs();
  const harness::RowOrder order = harness::folder_row_order(batch);
  harness::write_npy(cost_file.stream(), {batch.utterances()}, costs);
  harness::write_npy(gradient_file.stream(), order.shape(batch.classes()), gather_gradients(batch, placement, order));
  cost_file.close();
  gradient_file.commit();
  cost_file.commit();

  double total = 0;
  for (const float cost : costs) total += cost;
  const auto not_finite = std::count_if(costs.begin(), costs.end(), [](float cost) { return !std::isfinite(cost); });
  fmt::print("{}: mean cost {:.7g} over {} utterances{}; wrote costs.npy and grads.npy in {}\n", backend.info().name,
             total / static_cast<double>(costs.size()), costs.size(),
             not_finite > 0 ? fmt::format(" ({} infinite or NaN)", not_finite) : "", options.out);
  return kAllPassed;
}

}  // namespace rnntlab::cli
