#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "harness/cases/case_spec.hpp"
#include "harness/cases/input_shape.hpp"
#include "harness/cases/stored_floats.hpp"

namespace rnntlab::harness {

/// Fills in the row at a live place. It may be called from several threads, and gives the same row each time.
using RowSource = std::function<void(std::int64_t n, int t, int u, float* row)>;

/// One input of a batch, with the shape that it has in the operation's first layout.
struct Input : InputShape {
  RowSource source;
  /// Whether `source` also fills in the rows of padding, as it does for a user's padded tensor.
  bool has_padded_rows = false;

  /// A row as every backend and the reference get it: rounded to the input's type.
  void read_row(std::int64_t n, int t, int u, float* row) const {
    source(n, t, u, row);
    round_floats(type, row, width());
  }
};

/// A case's tensors, in no backend's layout. Rows are made on demand, so a case of any size costs little memory.
struct Batch {
  /// With no labels yet, and with every input of its operation, shaped but with no source.
  Batch(const CaseSpec& settings, std::vector<Lengths> all_lengths);

  CaseSpec spec;
  Vocabulary vocabulary;
  int blank;
  std::vector<Lengths> lengths;
  std::vector<std::vector<int>> labels;
  /// In the order of the description. An optional input that the case does not give is left out.
  std::vector<Input> inputs;
  /// For each utterance, what follows its labels in a user's padded tensor. Empty if there is no such tensor.
  std::vector<std::vector<std::int64_t>> label_padding;
  /// If there are any, each multiplies an utterance's weight.
  std::vector<float> signs;

  const Op& op() const { return *spec.op; }
  std::int64_t utterances() const { return spec.utterances; }
  int classes() const { return static_cast<int>(spec.classes); }

  /// Null if the case does not give it.
  const Input* find_input(std::string_view name) const;

  /// Labels that are the same as the one before.
  int repeats(std::int64_t n) const;
  std::int64_t live_cells() const;
  std::int64_t total_labels() const;
  /// How many of its inputs have a gradient.
  std::int64_t gradient_count() const;

  float weight(std::int64_t n) const;

  /// What `spec.damage` makes of utterance n. The illegal values themselves go only into a backend's buffers.
  UtteranceStatus damage(std::int64_t n) const;
};

Batch make_batch(const CaseSpec& spec);

}  // namespace rnntlab::harness
