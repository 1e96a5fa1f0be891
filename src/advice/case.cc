#include "advice/case.h"

#include <algorithm>
#include <cmath>

namespace unidle {
namespace {

constexpr std::size_t kNamed = 5;

}  // namespace

void Case::AddRun(std::size_t run, double gpu_hours) {
  if (gpu_hours <= 0) {
    return;
  }
  gpu_hours_ += gpu_hours;
  cost_ += gpu_hours * ledger_->run_prices[run];
  by_run_.emplace_back(run, gpu_hours);
  Blame(run, gpu_hours);
}

void Case::AddNode(std::size_t node, double gpu_hours) {
  gpu_hours_ += gpu_hours;
  cost_ += gpu_hours * ledger_->node_prices[node];
}

void Case::Blame(std::size_t run, double gpu_hours) {
  const Run& record = history_->runs[run];
  ++runs_;
  if (record.user != Name::kNone) {
    Blame("user", record.user, gpu_hours);
  } else if (record.account != Name::kNone) {
    Blame("account", record.account, gpu_hours);
  } else if (record.placement_count > 0) {
    Blame("node", history_->nodes[history_->PlacementsOf(record)[0].node].name, gpu_hours);
  }
  if (record.id.empty() || (largest_.size() == kNamed && gpu_hours < largest_.back().first - 1e-6)) {
    return;
  }
  largest_.emplace_back(gpu_hours, run);
  std::ranges::sort(largest_, {}, [&](const auto& entry) {
    return std::pair(-std::round(entry.first * 1e6), std::string_view(history_->runs[entry.second].id));
  });
  largest_.resize(std::min(largest_.size(), kNamed));
}

void Case::Blame(const std::string& kind, Name name, double gpu_hours) {
  if (name != Name::kNone && gpu_hours > 0) {
    owners_[{kind, name}] += gpu_hours;
  }
}

bool Case::IsMaterial() const {
  constexpr double kShare = 0.01;
  constexpr double kLeastGpuHours = 0.1;
  const Account& total = ledger_->total.hours;
  return gpu_hours_ >= std::max(kLeastGpuHours, kShare * total.allocated());
}

Finding Case::Open(std::string id, std::string title) const {
  Finding finding{
      .id = std::move(id), .title = std::move(title), .gpu_hours = gpu_hours_, .cost = cost_, .by_run = by_run_};
  for (const auto& [owner, hours] : owners_) {
    finding.owners.push_back({owner.first, history_->Text(owner.second), hours});
  }
  std::ranges::sort(finding.owners, {}, [](const Owner& owner) {
    return std::pair(-std::round(owner.gpu_hours * 1e6), std::string_view(owner.name));
  });
  finding.owners.resize(std::min(finding.owners.size(), kNamed));
  for (const auto& [hours, run] : largest_) {
    const std::string job = DisplayId(history_->runs[run]);
    if (std::ranges::count(finding.jobs, job) == 0) {
      finding.jobs.push_back(job);
    }
  }
  return finding;
}

double MedianCpusPerGpu(const History& history, const Ledger& ledger) {
  std::vector<double> ratios{1};
  for (const std::uint32_t run : ledger.selected_runs) {
    if (history.runs[run].cpus > 0) {
      ratios.push_back(history.runs[run].cpus / std::max(ToGpus(history.runs[run].gpus), 1.0));
    }
  }
  const auto middle = ratios.begin() + std::ssize(ratios) / 2;
  std::nth_element(ratios.begin(), middle, ratios.end());
  return std::max(1.0, std::ceil(*middle));
}

double CpusToKeepPerGpu(const History& history, const Ledger& ledger) {
  double cpus = MedianCpusPerGpu(history, ledger);
  for (const Run& run : history.runs) {
    for (const Placement& part : run.gpus == 0 ? history.PlacementsOf(run) : std::span<const Placement>()) {
      if (const Node& node = history.nodes[part.node]; node.gpus > 0 && node.cpus) {
        cpus = std::min(cpus, std::floor((*node.cpus - part.cpus) / ToGpus(node.gpus)));
      }
    }
  }
  return cpus;
}

}  // namespace unidle
