#pragma once

#include "api/call.hpp"

namespace rnntlab::head {

/// A problem whose logits come from a linear layer.
template <class Lattice>
struct WithLayer : Lattice {
  std::int64_t hidden_size = 0;
  /// The weight, the bias and their gradients are float32. The weight is rounded as it is read.
  bool float_parameters = false;
  bool allow_tf32 = false;  ///< A GPU may keep as few bits of float32 operands as TF32 does.

  const void* weight = nullptr;  ///< (V, H)
  const void* bias = nullptr;    ///< (V) Optional.

  // A null gradient marks a frozen input, whose product is then left out.
  void* weight_gradient = nullptr;
  void* bias_gradient = nullptr;

  ElementType parameter_type() const { return float_parameters ? ElementType::kFloat32 : this->element_type; }

  void decode_layer(const api::Call& call) {
    this->classes = call.size("V");
    hidden_size = call.size("H");
    float_parameters = call.tensor("weight").type == api::DataType::kFloat32;
    allow_tf32 = call.option("allow_tf32") != 0;
    weight = call.tensor("weight").data;
    bias = call.tensor("bias").data;
    weight_gradient = call.tensor("weight").gradient;
    bias_gradient = call.tensor("bias").gradient;
  }
};

}  // namespace rnntlab::head
