#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "api/call.hpp"
#include "harness/cases/lengths.hpp"
#include "harness/cases/npy.hpp"

// The harness makes, places and checks each input tensor one row at a time. A row is the tensor's last axis. The axes
// before it give the row a place (n, t, u), by the names that the operation's description has for them:
//
//   shape            row at      live where
//   N,T,U,V          (n, t, u)   t < frames and u <= labels
//   packed_cells,V   (n, t, u)   always: it has only those rows, one utterance after another
//   N,T,H or T,N,V   (n, t, 0)   t < frames
//   N,U,H            (n, 0, u)   u <= labels
//   N,T,R,V          (n, t, r)   t < frames; any other axis takes the place of U, and has no padding
//   V,H              (0, 0, v)   always: without N, the whole batch shares the tensor
//
// The labels and the two tensors of lengths are not inputs in this sense. Every operation has them, and Batch holds
// them whole.
namespace rnntlab::harness {

struct RowPlace {
  std::int64_t n;
  int t;
  int u;
  bool live = true;
};

/// Stands where a function would give a column of a row, and has none to give.
constexpr int kNoColumn = -1;

/// How one input of a call divides into rows.
struct InputShape {
  std::size_t tensor = 0;  ///< Its place among the operation's tensors.
  std::string name;
  api::DataType type = api::DataType::kFloat32;
  bool has_gradient = false;
  bool is_optional = false;

  bool by_utterance = false;  ///< Whether it has an axis of N,
  bool by_frame = false;      ///< of T,
  bool by_column = false;     ///< and of U. A packed tensor has all three.
  bool by_class = false;      ///< Whether it has a row for each class, as (V,H) has.
  bool packed = false;
  bool time_major = false;

  bool holds_classes = false;  ///< Whether its last axis is V.
  /// Whether a row has only some of the columns that it has in the operation's first layout.
  bool gathered = false;

  Shape extents;
  std::int64_t frames = 1;   ///< The range of t, padding included,
  std::int64_t columns = 1;  ///< and of u.

  std::int64_t width() const { return extents.back(); }
  bool holds_floats() const { return type < api::DataType::kInt32; }
  int live_frames(Lengths lengths) const { return by_frame ? lengths.frames : 1; }
  int live_columns(Lengths lengths) const { return by_column ? lengths.labels + 1 : static_cast<int>(columns); }
  std::int64_t live_rows(const std::vector<Lengths>& lengths) const;
  /// As if it were padded. A real number, since sizes that nobody has checked could overflow an integer.
  double padded_elements(std::int64_t utterances) const;
};

/// `tensor` is a place among the operation's tensors.
InputShape input_shape(const api::Call& call, std::size_t tensor);

/// Of all the operation's inputs, the optional ones too, in the order of its tensors.
std::vector<InputShape> input_shapes(const api::Call& call);

}  // namespace rnntlab::harness
