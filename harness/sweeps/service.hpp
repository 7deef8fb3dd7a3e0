#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "harness/checks/oracle.hpp"
#include "harness/loaders/catalogue.hpp"
#include "harness/run/task.hpp"

namespace rnntlab::harness {

/// A case's tensors and, once asked for, the reference's answers. It is kept from one backend to the next.
class PreparedCase {
 public:
  explicit PreparedCase(Batch batch) : batch_(std::move(batch)) {}

  const Batch& batch() const { return batch_; }
  const Oracle& oracle() {
    if (!oracle_) oracle_.emplace(batch_);
    return *oracle_;
  }

 private:
  Batch batch_;
  std::optional<Oracle> oracle_;
};

/// What a command does with one backend and one case.
using Job = std::function<std::unique_ptr<Task>(const api::Kernel&, PreparedCase&)>;

/// The side of a sweep that touches kernels, CUDA and OpenMP, and so lives in the worker. It answers five requests:
///   {"describe": true}                         -> {"machine", "backends", "code_files"}
///   {"case", "backend"}, with "crop" or not    -> {"result", "benchmark", "spoiled"}
///   {"case", "explain": failure}, likewise     -> {"failure"}, with the case's traits as its triggers
///   {"case", "backends"}, which take turns     -> {"replies", "spoiled"}; a backend that must run alone has null
///   {"case", "crop", "save": folder}           -> {}
class Service {
 public:
  Service(Catalogue catalogue, Job job) : catalogue_(std::move(catalogue)), job_(std::move(job)) {}

  Json handle(const Json& request);

 private:
  Json describe() const;
  Json run(const Json& request);
  Json run_in_turns(const Json& request);
  Json attempt(const api::Kernel& backend, const Json& request, Result& result);
  PreparedCase& prepare(const Json& spec);
  PreparedCase& choose(const Json& request);

  Catalogue catalogue_;
  Job job_;
  Json prepared_spec_;
  std::unique_ptr<PreparedCase> prepared_;
  std::optional<PreparedCase> part_;
};

}  // namespace rnntlab::harness
