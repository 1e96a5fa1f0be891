#pragma once

#include "model/gpu_models.h"
#include "predict/constants.h"

namespace unidle::predict {

// The hardware that a job is given.
struct Machine {
  const GpuModel* gpu = nullptr;
  int gpus = 1;
  int gpus_per_node = 8;
  double network_bytes_per_s = 0;  // For each GPU, in one direction.
};

// GPUs with NVLink come in nodes with a fast adapter for each GPU. Others get 50 Gb/s for the node.
double UsualNetworkBytesPerSecond(const GpuModel& gpu, int gpus_per_node);

struct Product {
  double m = 1;  // An m by k matrix times a k by n one.
  double n = 1;
  double k = 1;
  double batch = 1;
};

// How long kernels take on one GPU, in seconds.
class Device {
 public:
  Device(const GpuModel& gpu, const Constants& constants) : gpu_(gpu), constants_(constants) {}

  // With each operand read once, in `type`, and the result written in at least 16 bits.
  [[nodiscard]] double Matmul(const Product& product, NumberType type) const;
  [[nodiscard]] double Matmul(const Product& product, NumberType type, double bytes) const;
  // A fused kernel, over rows that meet `keys` keys each. Serving engines have kernels that are `tuned` to each GPU.
  [[nodiscard]] double Attention(double flops, double bytes, double keys, double head_size, NumberType type,
                                 bool tuned = false) const;
  // Arithmetic that cannot use tensor cores.
  [[nodiscard]] double Vector(double flops, double bytes) const;
  [[nodiscard]] double Stream(double bytes, double kernels = 1) const;
  // The same for PyTorch's general kernels, which index, convert and reduce as they go.
  [[nodiscard]] double Pointwise(double bytes, double kernels) const;
  [[nodiscard]] double OverPcie(double bytes) const;

 private:
  [[nodiscard]] double Rate(NumberType type) const;
  [[nodiscard]] double Joined(double compute_s, double bytes) const;

  const GpuModel& gpu_;
  const Constants& constants_;
};

// Ranks that talk to each other: `size` of them, `stride` apart in the order in which ranks fill nodes.
struct Group {
  int size = 1;
  int stride = 1;
};

// How long collectives take, in seconds. `bytes` is the size of the whole, gathered tensor.
class Fabric {
 public:
  Fabric(const Machine& machine, const Constants& constants) : machine_(machine), constants_(constants) {}

  [[nodiscard]] double AllGather(double bytes, Group group) const;  // Or reduce-scatter.
  [[nodiscard]] double AllReduce(double bytes, Group group) const;
  [[nodiscard]] double AllToAll(double bytes, Group group) const;  // Here `bytes` is what one rank holds.
  [[nodiscard]] double Send(double bytes, Group group) const;      // To the next of the group.

 private:
  struct Route {
    double nodes = 1;
    double inner = 0;  // Bytes a second: inside a node, and through one GPU's share of the network.
    double outer = 0;
  };
  [[nodiscard]] Route RouteOf(Group group) const;
  [[nodiscard]] static double RingSeconds(double bytes, Group group, const Route& route);

  const Machine& machine_;
  const Constants& constants_;
};

// The time that `seconds` of communication add to the `cover` seconds of compute that they run beside.
double Exposed(double seconds, double cover, const Constants& constants);

}  // namespace unidle::predict
