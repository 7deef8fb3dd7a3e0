#include "harness/sweeps/service.hpp"

#include <omp.h>

#include "api/nvtx_range.hpp"
#include "harness/cases/case_folder.hpp"
#include "harness/cases/crop.hpp"
#include "harness/checks/causes.hpp"
#include "harness/results/check_names.hpp"
#include "harness/run/trial.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

/// The error that a CUDA context keeps giving once a kernel has faulted in it.
std::optional<std::string> lasting_error(const api::Kernel& backend) {
  try {
    device_for(backend).synchronise();
    return std::nullopt;
  } catch (const std::exception& error) {
    return error.what();
  }
}

/// Nothing says at which call a kernel died, so every trait of the case is a suspect, the padding's too.
Failure with_traits_of(Failure failure, const Oracle& oracle) {
  return with_traits(with_triggers_of(std::move(failure), {}),
                     oracle.traits() | traits_of_padding(oracle.batch().spec));
}

Json reply_with(const Result& result, const Json& benchmark) {
  // A stray write may have hit more than the guard, and the next backend must not be blamed for it.
  const bool wrote_outside = std::ranges::count(result.failures, check::kGuards, &Failure::check) > 0;
  return {
      {"result", result}, {"benchmark", benchmark}, {"spoiled", result.outcome == Outcome::kCrashed || wrote_outside}};
}

Result result_for(const api::Kernel& backend, const Json& request) {
  Result result;
  result.backend = backend.info().name;
  result.spec = request["case"];
  if (request.contains("crop")) result.spec = cropped(result.spec, request["crop"]);
  result.kind = kind_of(result.spec);
  return result;
}

Json skip(Result& result, std::string reason) {
  result.outcome = Outcome::kSkipped;
  result.reason = std::move(reason);
  return {};
}

}  // namespace

Json Service::handle(const Json& request) {
  if (request.contains("describe")) return describe();
  if (request.contains("explain")) {
    const Oracle& oracle = choose(request).oracle();
    return {{"failure", with_traits_of(request["explain"], oracle)}};
  }
  if (request.contains("backends")) return run_in_turns(request);
  if (!request.contains("save")) return run(request);
  write_case_folder(cropped(prepare(request["case"]).batch(), request["crop"]), request["save"].get<std::string>());
  return Json::object();
}

Json Service::describe() const {
  Json machine{{"cpu", host_device().name()}, {"threads", omp_get_max_threads()}};
  if (availability_of(DeviceKind::kCuda).ok()) {
    machine["gpu"] = cuda_device().name();
    machine["cuda"] = cuda_runtime_version();
  }
  return {{"machine", machine}, {"backends", catalogue_.cards()}, {"code_files", catalogue_.code_files}};
}

PreparedCase& Service::prepare(const Json& spec) {
  if (!prepared_ || spec != prepared_spec_) {
    part_.reset();
    prepared_.reset();
    prepared_ = std::make_unique<PreparedCase>(make_batch(spec.get<CaseSpec>()));
    prepared_spec_ = spec;
  }
  return *prepared_;
}

PreparedCase& Service::choose(const Json& request) {
  PreparedCase& whole = prepare(request["case"]);
  return request.contains("crop") ? part_.emplace(cropped(whole.batch(), request["crop"])) : whole;
}

Json Service::attempt(const api::Kernel& backend, const Json& request, Result& result) {
  if (auto reason = reason_to_skip(backend, result.spec)) return skip(result, *reason);
  PreparedCase& chosen = choose(request);
  if (auto reason = reason_to_skip(backend, chosen.batch())) return skip(result, *reason);
  const core::NvtxRange range(case_title(result.spec).c_str());
  const std::unique_ptr<Task> task = job_(backend, chosen);
  while (task->take_turn()) {
  }
  return task->finish(result);
}

/// Only a backend that goes well from start to end gets its reply here. One that is skipped, throws or does not fit
/// beside the others is run again alone, which finds out why.
Json Service::run_in_turns(const Json& request) {
  const std::vector<std::string> names = request["backends"];
  std::vector<std::unique_ptr<Task>> tasks(names.size());
  Json replies = std::vector<Json>(names.size());
  bool is_spoiled = false;
  const auto for_each_backend = [&](const auto& step) {
    for (std::size_t i = 0; i < names.size() && !is_spoiled; ++i) {
      const api::Kernel& backend = catalogue_.find(names[i]);
      try {
        step(i, backend);
      } catch (const std::exception&) {
        tasks[i].reset();
        is_spoiled = lasting_error(backend).has_value();
      }
    }
  };
  const CaseSpec spec = request["case"];
  const core::NvtxRange range(case_title(spec).c_str());
  for_each_backend([&](std::size_t i, const api::Kernel& backend) {
    if (reason_to_skip(backend, spec) || reason_to_skip(backend, choose(request).batch())) return;
    tasks[i] = job_(backend, choose(request));
  });
  for (bool goes_on = true; std::exchange(goes_on, false);) {
    for_each_backend([&](std::size_t i, const api::Kernel&) { goes_on |= tasks[i] && tasks[i]->take_turn(); });
  }
  for_each_backend([&](std::size_t i, const api::Kernel& backend) {
    if (!tasks[i]) return;
    Result result = result_for(backend, request);
    const Json benchmark = std::exchange(tasks[i], nullptr)->finish(result);
    replies[i] = reply_with(result, benchmark);
    is_spoiled = replies[i]["spoiled"];
  });
  return {{"replies", replies}, {"spoiled", is_spoiled}};
}

Json Service::run(const Json& request) {
  const api::Kernel& backend = catalogue_.find(request["backend"]);
  Result result = result_for(backend, request);
  Json benchmark;
  try {
    benchmark = attempt(backend, request, result);
  } catch (const UsageError&) {
    throw;
  } catch (const std::bad_alloc&) {
    prepared_.reset();
    skip(result, "too big: an allocation failed");
  } catch (const std::exception& error) {
    const auto* refusal = dynamic_cast<const BackendError*>(&error);
    if (const auto fault = lasting_error(backend)) {
      result.outcome = Outcome::kCrashed;
      result.failures = {{check::kRuns, "device fault", "the device faulted:" + fault->substr(fault->rfind(':') + 1)}};
    } else if (refusal != nullptr && refusal->code == StatusCode::kUnsupported) {
      skip(result, error.what());
    } else {
      result.outcome = Outcome::kFailed;
      result.failures = {failure_from_error(check::kRuns, error.what())};
    }
    for (Failure& failure : result.failures) failure.kind = result.kind;
  }
  return reply_with(result, benchmark);
}

}  // namespace rnntlab::harness
