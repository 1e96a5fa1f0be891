#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "model/offer.h"
#include "model/places.h"
#include "model/recording.h"
#include "predict/recipe.h"
#include "predict/serving.h"

// What the user asks of a plan.
namespace unidle::predict {

// The parts of a layout that are given. The others are searched.
struct Given {
  std::optional<int> tp;
  std::optional<int> pp;
  std::optional<int> cp;
  std::optional<int> ep;
  std::optional<int> zero;
  std::optional<int> micro_batch;
  std::optional<int> accumulation;
  std::optional<int> interleave;
  std::optional<Recompute> recompute;
  bool sequence_parallel = false;
  std::vector<int> stages;

  // Then nothing is searched, and the layout is reported even if it does not fit.
  [[nodiscard]] bool IsWhole() const { return tp && pp && zero && micro_batch && recompute; }
};

struct Training {
  Network network;
  Recipe recipe;
  bool precision_given = false;  // Otherwise a GPU without BF16 uses FP16.
  bool framework_given = false;
  Given given;
  std::optional<int> global_batch;
  int usual_batch = 256;        // Without a global batch: each layout takes the least that it can from here up.
  bool batch_may_grow = false;  // By more than half, as a given number of GPUs may demand.

  // With the framework and the batch that are usual for it.
  void SetMethod(Method method) {
    recipe.method = method;
    usual_batch = method == Method::kFull ? 256 : 32;
    recipe.framework = framework_given ? recipe.framework : Frameworks()[method == Method::kFull ? 0 : 1];
  }
};

struct Serving {
  Network network;
  Service service;
  Given given;
  std::optional<int> batch;
  std::optional<double> first_token_s;  // Limits.
  std::optional<double> per_token_s;
};

struct DryRun {
  Recording recording;
  AllocatorSettings allocator;
};

// How a measured run differed from its prediction.
struct Calibration {
  MeasuredRun run;
  double time = 1;
  double memory = 1;
  double least_s_per_work = 0;  // On one GPU, where data came too slowly: no GPU is fed faster.
};

enum class Goal : std::uint8_t { kCost, kTime };

struct Request {
  std::variant<Training, Serving, DryRun> workload;
  // In the workload's units: sequences, requests, or steps of one rank.
  std::optional<double> work;
  bool work_is_tokens = false;  // So shorter sequences make more of them.

  std::vector<Offer> offers;
  Places places{{}};
  std::optional<int> gpus;
  int most_gpus = 256;
  std::optional<double> network_gbit_per_s;  // For each node.

  Goal goal = Goal::kCost;
  std::optional<double> deadline_s;
  std::optional<double> budget;
  std::optional<double> egress_bytes;  // Otherwise the trained weights, once.
  std::optional<double> egress_price_per_gb;
  double spot_lifetime_s = 24 * 3600;  // Of one node, on average.
  std::optional<Calibration> calibration;
};

}  // namespace unidle::predict
