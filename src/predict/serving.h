#pragma once

#include "predict/footprint.h"
#include "predict/machine.h"

// A server with continuous batching and a paged cache, kept busy by a fixed number of clients.
namespace unidle::predict {

struct Service {
  NumberType weights = NumberType::kBf16;
  bool unpacks = false;  // The weights are integers, which are multiplied in 16 bits.
  NumberType cache = NumberType::kBf16;
  double input_tokens = 1024;
  double output_tokens = 256;  // 0 for an encoder.
};

// Tensor parallelism cuts attention and the MLP. With `ep`, attention is data-parallel over `dp` ranks.
struct ServingMemory {
  double weights = 0;  // All on one GPU, in bytes.
  double working = 0;
  double context = 0;
  double cache_per_request = 0;
  double budget = 0;  // What an engine takes of the card.

  [[nodiscard]] double Need(double requests) const {
    return weights + working + context + requests * cache_per_request;
  }
  [[nodiscard]] double LargestBatch() const;
};

struct ServingTime {
  double first_token_s = 0;  // On a busy server.
  double first_token_alone_s = 0;
  double per_token_s = 0;  // With the pauses for other requests' prompts.
  double requests_per_s = 0;
  double bandwidth_share = 0;  // MBU, in a step that only decodes.
  double load_s = 0;
};

ServingMemory SizeServer(const Network& network, const Service& service, const Layout& layout, const GpuModel& gpu);
// The layout's micro-batch is the requests in flight on each data-parallel rank.
ServingTime TimeServer(const Network& network, const Service& service, const Layout& layout, const Machine& machine,
                       const Constants& constants);

}  // namespace unidle::predict
