#pragma once

namespace unidle::predict {

// Every calibrated number in the time model. None belongs to one GPU model, network or framework, and the memory model
// has none. `bench_plan --fit` finds them again from the measured runs; docs/prediction.md explains them.
struct Constants {
  double matmul = 1.03;                 // Of a GPU's best sustained rate, that the products of real models get.
  double matmul_hopper = 0.984;         // The same from Hopper on, whose best rate needs special shapes.
  double overlap_exponent = 1.27;       // Of the norm that joins a kernel's compute and memory times: 1 adds them.
  double bandwidth = 0.85;              // Of the memory's peak, that a large kernel gets.
  double pointwise = 0.893;             // Of that, what norms, losses and other general kernels get.
  double attention = 0.452;             // Fused attention's rate, as a share of a product's, up to Ampere and Ada.
  double attention_hopper = 0.298;      // The same from Hopper on, where the exponentials have not kept pace.
  double kernel_s = 3.69e-06;           // A kernel's start and tail on the GPU.
  double host_call_s = 2.76e-05;        // The host's time for one operator.
  double host_collective_s = 0.000119;  // And for one collective.
  double link = 0.605;                  // Of NVLink's rate, that a large collective gets.
  double network = 0.66;                // The same for the network, between two nodes.
  double congestion = 0.0936;           // How much slower that is for each doubling of the nodes.
  double hop_s = 1.54e-05;              // A collective's latency from one node to the next.
  double overlap_cost = 0.226;          // The compute time lost to a second of communication that runs beside it.
  double straggler = 0.0159;            // The spread of speed among GPUs of one model. A step waits for the slowest.
  double engine_step_s = 0.000891;      // A serving engine's own time for one step.
  double request_s = 0.0286;            // Its time to take in a request.
  double prefills_ahead = 2.62;         // The other prompts that a request waits for, on a busy server.
};

}  // namespace unidle::predict
