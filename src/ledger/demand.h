#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "model/buckets.h"
#include "model/history.h"

namespace unidle {

// An amount of one node. CPUs are in thousandths, so that sums are exact.
struct Resources {
  GpuUnits gpus = 0;
  std::int64_t millicpus = 0;
  std::int64_t memory_mib = 0;

  auto operator<=>(const Resources&) const = default;
};

Resources ToResources(GpuUnits gpus, double cpus, double memory_mib);

// Nodes that are alike to every waiting job share a group. Groups are numbered in order of their description.
struct NodeGroups {
  std::vector<std::uint32_t> of_node;
  std::vector<std::uint32_t> example;  // One node of each group.

  explicit NodeGroups(const History& history);
};

constexpr std::uint32_t kNoQuota = 0;
using QuotaIds = std::array<std::uint32_t, 3>;  // The counters that a run draws on, one for each QuotaScope.

struct QuotaCounter {
  GpuUnits gpus_left = 0;
  std::int64_t jobs_left = 0;
};

// What a waiting job asks for. Jobs that ask for the same share one.
struct Request {
  GpuUnits gpus = 0;  // In all.
  std::int64_t nodes = 1;
  Resources each;  // Of every node; `larger_nodes` of them take one GPU more.
  std::int64_t larger_nodes = 0;
  Name model = Name::kNone;
  Name partition = Name::kNone;
  Name reservation = Name::kNone;
  HoldCause cause = HoldCause::kUnknown;  // If the job fits where it may run, and has quota.
  QuotaIds quotas{};

  auto operator<=>(const Request&) const = default;
};

// On a node with several GPU types, the index of the one that this name draws on; otherwise -1.
constexpr int kMostOffers = 8;
int OfferFor(const Node& node, Name type, const History& history);

// Where the requests with one model and partition can run, by node group.
struct Reach {
  std::vector<char> has_model;
  std::vector<char> permitted;
  std::vector<std::uint32_t> permitted_groups;
  std::vector<int> offer;  // See OfferFor.
  bool permitted_wherever_model = true;
  bool every_model = true;
  bool everywhere = true;  // Permitted on every GPU node, whatever GPUs it has free.
};

// The distinct requests of a history, numbered in the order that they are tried: largest first.
class Demand {
 public:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  Demand(const History& history, const NodeGroups& groups);

  [[nodiscard]] const std::vector<Request>& requests() const { return requests_; }
  [[nodiscard]] std::uint32_t RequestOf(std::size_t run) const { return request_of_[run]; }  // kNone without GPUs.
  [[nodiscard]] const Reach& ReachOf(std::size_t request) const { return reaches_[reach_of_[request]]; }
  [[nodiscard]] const std::vector<QuotaCounter>& quota_limits() const { return quota_limits_; }
  [[nodiscard]] QuotaIds QuotasOf(std::size_t run) const { return quotas_of_.empty() ? QuotaIds() : quotas_of_[run]; }

 private:
  void IndexQuotas(const History& history);
  void Order(const History& history);

  std::vector<Request> requests_;
  std::vector<std::uint32_t> request_of_;
  std::vector<Reach> reaches_;
  std::vector<std::uint32_t> reach_of_;
  std::vector<QuotaCounter> quota_limits_{QuotaCounter()};
  std::vector<QuotaIds> quotas_of_;
};

}  // namespace unidle
