#pragma once

#include <functional>
#include <span>

#include "harness/cases/batch.hpp"
#include "harness/cases/random.hpp"

// Batches that differ from a given one, to show what a kernel remembers from call to call.
namespace rnntlab::harness {

using ChangeRow = std::function<void(const InputShape& input, const RowPlace& place, std::span<float> row)>;
using PickFrame = std::function<bool(const InputShape& input, std::int64_t n, int t)>;

/// Changes the rows of the inputs that hold floats.
Batch with_changed_rows(Batch batch, const ChangeRow& change);

/// Each value in the chosen frames falls by an amount of its own, below 1. One amount for a row, or for a column of a
/// weight, would cancel in a softmax. A rise could take a log-prob above 0.
Batch with_lower_values(const Batch& batch, Random random, const PickFrame& is_chosen);

/// Every value is lower, and every label is the next class.
Batch with_other_values(const Batch& batch);

/// The lengths and any seed differ too. The longest lengths stay, since some kernels need them to fill the tensors.
Batch with_everything_changed(const Batch& batch);

}  // namespace rnntlab::harness
