#include "harness/cases/case_call.hpp"
#include "harness/cases/op.hpp"
#include "harness/cases/row_order.hpp"
#include "harness/checks/oracle.hpp"
#include "harness/loaders/catalogue.hpp"
#include "harness/parallel.hpp"

namespace rnntlab::harness {
namespace {

/// A batch that reads its rows from a call's buffers. The harness has checked the lengths and labels.
Batch batch_of_call(const Op& op, const api::Call& call) {
  Batch batch(spec_of_call(op, call), {});
  const IndexArray frame_lengths = call.tensor("frame_lengths").indices();
  const IndexArray label_lengths = call.tensor("label_lengths").indices();
  const IndexArray all_labels = call.tensor("labels").indices();
  for (std::int64_t n = 0; n < batch.utterances(); ++n) {
    batch.lengths.push_back({static_cast<int>(frame_lengths[n]), static_cast<int>(label_lengths[n])});
    std::vector<int>& labels = batch.labels.emplace_back();
    for (int u = 0; u < batch.lengths[n].labels; ++u) {
      labels.push_back(all_labels.data == nullptr ? 0 : static_cast<int>(all_labels[n * (batch.spec.columns - 1) + u]));
    }
  }
  std::erase_if(batch.inputs, [&](const Input& input) { return call.tensor_at(input.tensor).data == nullptr; });
  for (Input& input : batch.inputs) {
    input.type = call.tensor_at(input.tensor).type;
    input.source = [order = RowOrder(input, batch.lengths), tensor = call.tensor_at(input.tensor)](
                       std::int64_t n, int t, int u, float* row) {
      const std::int64_t width = order.shape().width();
      const std::size_t offset = order.row(n, t, u) * width * size_of(tensor.type);
      load_floats(tensor.type, static_cast<const std::byte*>(tensor.data) + offset, width, row);
    };
  }
  return batch;
}

void write_gradient(const Oracle& oracle, std::size_t input, const float* weights, std::byte* gradient) {
  const InputShape& shape = oracle.batch().inputs[input];
  const RowOrder order(shape, oracle.batch().lengths);
  const auto weight = [weights](std::int64_t n) { return weights == nullptr ? 1 : weights[n]; };
  parallel_for(order.rows(), true, [&](std::int64_t index) {
    const RowPlace place = order.place(index);
    reference::Row row = reference::Row::Zero(shape.width());
    if (place.live) oracle.gradient(input, place, weight, row);
    // A loss scaler must see a bad score.
    if (place.live && shape.by_utterance && oracle.status(place.n) == UtteranceStatus::kBadScore &&
        oracle.answers().must_show_overflow())
      row.setConstant(NAN);
    const Eigen::ArrayXf values = row.cast<float>();
    store_floats(shape.type, values.data(), shape.width(), gradient + index * shape.width() * size_of(shape.type));
  });
}

api::KernelInfo describe_reference(const Op& op) {
  api::KernelInfo info{&op == &default_op() ? "reference" : "reference-" + op.name(),
                       &op.description(),
                       DeviceKind::kCpu,
                       {op.description().layouts.front().name},
                       {ElementType::kFloat32, ElementType::kFloat16, ElementType::kBFloat16},
                       {},
                       Grade::kStrict,
                       kWeights | kCostsOnly | kInt64Indices | kUnalignedScores};
  for (const api::OptionInfo& option : op.description().options) info.options.push_back(option.name);
  return info;
}

class ReferenceBackend final : public api::Kernel {
 public:
  explicit ReferenceBackend(const Op& op) : Kernel(describe_reference(op)), op_(op) {}

  std::size_t workspace_bytes(const api::Call& /*call*/, api::Pass /*pass*/) const override { return 0; }

  void execute(const api::Call& call, api::Pass pass) const override {
    const Oracle oracle(batch_of_call(op_, call));
    auto* costs = static_cast<float*>(call.tensor("costs").data);
    for (std::int64_t n = 0; n < oracle.batch().utterances(); ++n) costs[n] = static_cast<float>(oracle.cost(n));
    for (std::size_t i = 0; pass == api::Pass::kBoth && i < oracle.batch().inputs.size(); ++i) {
      if (void* gradient = call.tensor_at(oracle.batch().inputs[i].tensor).gradient) {
        write_gradient(oracle, i, static_cast<const float*>(call.tensor("weights").data),
                       static_cast<std::byte*>(gradient));
      }
    }
  }

 private:
  const Op& op_;
};

}  // namespace

api::Kernels make_reference_backends() {
  api::Kernels backends;
  for (const Op* op : ops()) backends.push_back(std::make_unique<ReferenceBackend>(*op));
  return backends;
}

}  // namespace rnntlab::harness
