#pragma once

#include <climits>
#include <map>
#include <memory>
#include <span>

#include "harness/cases/answers.hpp"
#include "harness/cases/crop.hpp"

namespace rnntlab::harness {

/// The least work that one call must do. Its times are set against this.
struct Work {
  double forward_bytes = 0;   ///< Read from the inputs, to find the costs.
  double backward_bytes = 0;  ///< Written to the gradients, and read again for them.
  double steps = 0;           ///< The longest chain of steps that must follow one another.
};

using Reports = std::map<std::string, std::vector<float>>;
using Figures = std::map<std::string, double>;

/// All that the harness knows of an operation beyond the library's description of it. Each has one subclass, in a file
/// of its own in harness/ops/.
///
/// The description must have the sizes T and U, and the tensors "labels", "frame_lengths" and "label_lengths". It
/// must also have an input of floats with an axis of T, one frame of which `bench` changes for each sample.
/// input_shape.hpp says how its other inputs are read. `input` below is a place in Batch::inputs.
class Op {
 public:
  virtual ~Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  const api::OperationInfo& description() const { return description_; }
  const std::string& name() const { return description_.name; }
  /// For messages, such as "RNN-T".
  const std::string& title() const { return title_; }

  // Axes.

  /// One for each option that no common axis sets, and then those that the constructor was given.
  const std::vector<Axis>& own_axes() const { return own_axes_; }
  virtual bool takes(const Axis& axis) const;

  /// For a setting whose default is not the same for all the operations that take it.
  virtual void set_defaults(CaseSpec& /*spec*/) const {}
  /// Throws UsageError if the operation has no case with these settings.
  virtual void check(const CaseSpec& /*spec*/) const {}

  /// How many of the V classes are durations, and how many are big blanks.
  virtual int duration_columns(const CaseSpec& /*spec*/) const { return 0; }
  virtual int big_blanks(const CaseSpec& /*spec*/) const { return 0; }

  /// For sizes that have no axis, and for tensors whose type is not that of `dtype`, such as float32 parameters.
  virtual void set_sizes_and_types(const CaseSpec& /*spec*/, api::Call& /*call*/) const {}
  /// The reverse, for a call or a case folder: sets whatever settings those sizes follow from.
  virtual void read_sizes(const api::Call& /*call*/, CaseSpec& /*spec*/) const {}
  /// Strides may only swap a tensor's N and T.
  virtual void set_strides(const CaseSpec& /*spec*/, api::Call& /*call*/) const {}

  // Inputs.

  /// The most labels that the lengths "ragged" and "overpadded" give an utterance of this many frames.
  virtual int most_labels(const CaseSpec& /*spec*/, int /*frames*/) const { return INT_MAX; }
  /// The frames that the lengths "tight" give utterance n: at the edge of having a path.
  virtual std::int64_t tight_frames(const Batch& /*batch*/, std::int64_t /*n*/) const { return 1; }

  /// May replace the labels of a batch that is being made up, for inputs that suit only certain ones.
  virtual void choose_labels(Batch& /*batch*/) const {}

  /// Throws UsageError if a case folder lacks something that its settings need.
  virtual void check_folder(const Batch& /*batch*/) const {}

  /// The rows of one input, for a batch whose lengths and labels are set. Stored commands repeat their cases only while
  /// the same settings give the same rows. The source outlasts `batch`, so it must copy what it needs. With no
  /// source, an optional input is left out.
  virtual RowSource generate(const Batch& batch, std::size_t input) const = 0;

  /// The same for a part of a batch, as a failure is shrunk.
  virtual RowSource crop(const Batch& whole, std::size_t input, const Crop& part) const {
    return crop_by_axes(whole, input, part);
  }

  // The columns of a live row. Where these take `gathered`, they count columns as that kind of layout does.

  /// Which column of the full row a column of a gathered row holds. With kNoColumn, it is padding.
  virtual int gathered_column(const Batch& /*batch*/, const RowPlace& /*place*/, int /*column*/) const {
    return kNoColumn;
  }
  /// Whether some live rows have a column that no path uses. It is padding, and must have a gradient of exactly 0.
  virtual bool has_unused_columns(const CaseSpec& /*spec*/, std::size_t /*input*/) const { return false; }
  virtual int unused_column(const Batch& /*batch*/, const RowPlace& /*place*/, bool /*gathered*/) const {
    return kNoColumn;
  }
  /// For messages, such as "blank" or "class 7".
  virtual std::string column_name(const Batch& batch, std::size_t input, const RowPlace& place, int column,
                                  bool gathered) const;

  // Reference, bounds and identities.

  /// The batch outlasts the answers. They must not keep a whole input or gradient that grows with the lattice.
  virtual std::unique_ptr<Answers> solve(const Batch& batch) const = 0;

  /// The memory that `solve` takes. By default, some posteriors and normalisers for each cell.
  virtual double reference_bytes(const Batch& batch) const;

  /// The size of the largest tensor that a call computes and that is not among its inputs. A large case gets fewer
  /// reruns, and this counts toward its size.
  virtual std::int64_t unstored_elements(const Batch& batch) const { return batch.live_cells(); }

  // Work.

  /// `call` has the backend's layout. By default: each live row is read once, each gradient is written whole, and there
  /// is a step for each frame and each label.
  virtual Work work(const Batch& batch, const api::Call& call) const;

  /// Of the matrix products that a backend made, as far as its figures tell. 0 for an operation that has none.
  virtual double flops(const Batch& /*batch*/, const Figures& /*figures*/) const { return 0; }

  /// Figures for the result, such as a share of cells, from what a backend reports of its own work. `reports` has each
  /// tensor of Role::kReport that the backend wrote.
  virtual Figures figures(const Batch& /*batch*/, const Reports& /*reports*/) const { return {}; }

 protected:
  /// `name` is that of one of the library's operations. `option_help` has a line for each option that no common axis
  /// sets. Two operations that have an axis of the same name must define it alike.
  Op(std::string_view name, std::string title, const std::map<std::string, std::string>& option_help = {},
     const std::vector<Axis>& more_axes = {});

 private:
  const api::OperationInfo& description_;
  std::string title_;
  std::vector<Axis> own_axes_;
};

/// Adds an operation to the harness. Define one at namespace scope, in the operation's own file: the list is closed
/// when it is first read.
class OpRegistration {
 public:
  explicit OpRegistration(std::unique_ptr<Op> (*make)());
};

/// In the library's order. An operation of the library that has no class here is left out.
std::span<const Op* const> ops();

/// Null if none has this name.
const Op* find_op(std::string_view name);

/// From a name as a user typed it. Throws UsageError if none has it.
const Op& read_op(const std::string& text);

}  // namespace rnntlab::harness
