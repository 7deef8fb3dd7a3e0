#pragma once

#include "batch/problem.hpp"

// What the descriptions of losses over one tensor of scores have in common.
namespace rnntlab::core {

/// With the sizes T, U and V, the tensors "scores", "labels", "frame_lengths" and "label_lengths", an alignment's
/// "frames" and "path_scores", and the options "input", "blank", "clamp" and "zero_infinity". Each layout need give
/// only the shapes of the scores, the labels and the frames.
api::OperationInfo describe_lattice_loss(std::string name, std::vector<api::SizeInfo> more_sizes,
                                         std::vector<api::LayoutInfo> layouts,
                                         std::vector<api::OptionInfo> more_options,
                                         const std::vector<api::TensorInfo>& more_tensors = {});

Status check_blank(const api::Call& call);

/// For an operation with the tensors "weight" and "bias".
Status check_parameters(const api::Call& call);

/// For an operation none of whose tensors is as large as its lattices, so that no other check limits their size.
Status check_whole_lattices(const api::Call& call);

/// A tuned kernel: strict, with every type, and every feature that its device allows. It lists the options that its
/// code reads, so that one which is added to the operation is refused until the kernel handles it.
api::KernelInfo describe_tuned_kernel(std::string name, const api::OperationInfo& operation, DeviceKind device,
                                      std::vector<std::string> layouts, std::vector<std::string> options);

/// Decodes what every operation has: N, T and U, the labels and lengths, the weights, costs and statuses, and where
/// the call runs.
LatticeProblem decode_batch(const api::Call& call);

/// Decodes the arguments that `describe_lattice_loss` gives.
LatticeProblem decode_lattice_call(const api::Call& call, api::Pass pass);

}  // namespace rnntlab::core
