#include "live/queue_tree.h"

#include <fmt/core.h>

#include <cmath>

#include "base/escape.h"
#include "replay/lever_values.h"

namespace unidle::live {
namespace {

constexpr int kMostDepth = 32;
constexpr double kLeastWeight = 0.001;

// To KAI, a limit of 0 allows nothing beyond the quota.
scheduling::QueueRule RuleOf(const kube::Queue& queue) {
  const double quota = queue.quota < 0 ? scheduling::kNoBound : queue.quota;
  const double limit = queue.limit == 0 ? queue.quota : queue.limit;
  return {queue.name, queue.parent, limit < 0 ? quota : std::min(quota, limit),
          limit < 0 ? std::nullopt : std::optional(limit), std::clamp(queue.weight, kLeastWeight, 1e6)};
}

}  // namespace

void QueueTree::Gather(const Mirror& mirror, const Settings& settings) {
  for (const scheduling::QueueRule& rule : settings.queues) {
    queues_.try_emplace(rule.name, Queue{rule});
  }
  for (const auto& [key, map] : mirror.All<kube::QueueMap>()) {
    for (const auto& [name, text] : map->entries) {
      const std::string fields(Trim(text));
      auto rule = replay::values::Queue({.text = fmt::format("name={}{}{}", name, fields.empty() ? "" : ",", fields)});
      if (rule) {
        rule->name = name;
      }
      queues_.try_emplace(name, rule ? Queue{*rule} : Queue{.rule = {name}, .fault = rule.error().message});
    }
  }
  for (const auto& [name, queue] : mirror.All<kube::Queue>()) {
    queues_.try_emplace(name, Queue{RuleOf(*queue), queue->millicpus, queue->megabytes, queue->fault});
  }
  if (!queues_.empty()) {
    queues_.try_emplace("default", Queue{{"default"}});
  }
}

void QueueTree::Add(Queue& queue, int depth) {
  if (queue.id || !queue.fault.empty()) {
    return;
  }
  const scheduling::QueueRule& rule = queue.rule;
  if (rule.limit && rule.quota > rule.limit) {
    queue.fault = "its quota is above its limit";
    return;
  }
  scheduling::QueueId above = scheduling::kRootQueue;
  if (!rule.parent.empty()) {
    const auto parent = queues_.find(rule.parent);
    if (parent == queues_.end() || depth > kMostDepth) {
      queue.fault = depth > kMostDepth ? "its parents form a circle, or are more than 32"
                                       : "its parent " + Quoted(rule.parent) + " does not exist";
      return;
    }
    Add(parent->second, depth + 1);
    if (!parent->second.id) {
      const std::string& fault = parent->second.fault;
      queue.fault = fault.starts_with("its parent")
                        ? fault
                        : fmt::format("its parent {} is malformed: {}", Quoted(rule.parent), fault);
      return;
    }
    parent->second.has_children = true;
    above = *parent->second.id;
  }
  queue.id = static_cast<scheduling::QueueId>(names_.size());
  names_.push_back(rule.name);
  config_.queues.push_back(rule.SpecUnder(above));
  const auto cap = [&](double amount, const char* what) -> std::optional<std::uint32_t> {
    if (amount <= 0) {
      return std::nullopt;
    }
    config_.caps.push_back({std::llrint(amount)});
    cap_names_.push_back(fmt::format("the {} limit of queue {}", what, Quoted(rule.name)));
    return config_.caps.size() - 1;
  };
  caps_.push_back({cap(queue.millicpus, "CPU"), cap(queue.megabytes * 1e6, "memory")});
}

QueueTree::QueueTree(const Mirror& mirror, const Settings& settings)
    : config_{.order = settings.order,
              .placement = settings.placement,
              .reservations = settings.order == scheduling::Order::kUnidle ? scheduling::kUnidleReservations : 1,
              .min_run = settings.min_run,
              .half_life = settings.half_life,
              .consolidate = settings.preempts,
              .reclaims = settings.preempts,
              .requeues = false} {
  Gather(mirror, settings);
  for (auto& [name, queue] : queues_) {
    Add(queue, 0);
    for (const std::string& member : queue.rule.members) {
      by_member_[member].insert(name);
    }
  }
}

std::vector<std::string> QueueTree::Faults() const {
  std::vector<std::string> faults;
  for (const auto& [name, queue] : queues_) {
    if (!queue.fault.empty()) {
      faults.push_back(fmt::format("queue {} is malformed: {}", Quoted(name), queue.fault));
    }
  }
  return faults;
}

std::expected<scheduling::QueueId, kube::Notice> QueueTree::QueueOf(const Pod& pod, const Intent& intent) const {
  if (queues_.empty()) {
    return scheduling::kRootQueue;
  }
  std::string name = intent.queue;
  const auto member = by_member_.find(pod.name_space);
  const bool is_member = member != by_member_.end();
  if (name.empty() && is_member && member->second.size() > 1 && !member->second.contains(pod.name_space)) {
    return std::unexpected(
        kube::Notice{reason::kInvalidSpec, "Its namespace is a member of several queues; name one in unidle/queue."});
  }
  if (name.empty() && is_member && member->second.size() == 1) {
    name = *member->second.begin();
  } else if (name.empty()) {
    name = queues_.contains(pod.name_space) ? pod.name_space : "default";
  }
  const auto refuse = [&](const std::string& why) {
    return std::unexpected(kube::Notice{reason::kInvalidSpec, fmt::format("Its queue {} {}.", Quoted(name), why)});
  };
  const auto found = queues_.find(name);
  if (found == queues_.end()) {
    return refuse("does not exist");
  }
  const Queue& queue = found->second;
  if (!queue.id) {
    return refuse("is malformed: " + queue.fault);
  }
  if (queue.has_children) {
    return refuse("has queues below it; name one of those in unidle/queue");
  }
  if ((is_member || !queue.rule.members.empty()) && std::ranges::count(queue.rule.members, pod.name_space) == 0) {
    return refuse("does not have the namespace " + Quoted(pod.name_space) + " as a member");
  }
  return *queue.id;
}

std::vector<scheduling::Charge> QueueTree::Charges(scheduling::QueueId queue, std::int64_t millicpus,
                                                   std::int64_t bytes) const {
  std::vector<scheduling::Charge> charges;
  for (; queue != scheduling::kRootQueue; queue = config_.queues[queue].parent) {
    for (const auto& [cap, amount] : {std::pair(caps_[queue].cpus, millicpus), {caps_[queue].memory, bytes}}) {
      if (cap && amount > 0) {
        charges.push_back({*cap, amount});
      }
    }
  }
  return charges;
}

}  // namespace unidle::live
