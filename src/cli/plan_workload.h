#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "predict/request.h"

namespace unidle::cli {

// The flags of `plan` that say what the job is.
struct WorkloadFlags {
  std::string model;
  std::string config;  // The text itself, which `model` then only names.
  std::vector<std::string> command;
  std::string precision;
  std::string allocator;
  std::string tokens, steps, epochs, dataset_tokens, dataset_samples;
  std::string method, framework, optimizer, attention, loss, lora_rank, sequence, global_batch;
  bool compile = false;
  bool optimizer_in_backward = false;
  std::string tp, pp, cp, ep, zero, micro_batch, accumulation, interleave, recompute, stages;
  bool sequence_parallel = false;
  bool serve = false;
  std::string input_tokens, output_tokens, batch, kv_precision, ttft, tpot;
  std::string dry_run_steps, dry_run_timeout;

  std::vector<Option> Options();
  // Sets the request's workload and its amount, and adds what was assumed for them. This runs the dry run.
  Status Describe(predict::Request& request, std::vector<Assumption>& assumed);
};

Result<predict::Training> TrainingFrom(const WorkloadFlags& flags, const Network& network,
                                       std::vector<Assumption>& assumed);
Result<predict::Serving> ServingFrom(const WorkloadFlags& flags, const Network& network,
                                     std::vector<Assumption>& assumed);

}  // namespace unidle::cli
