#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ledger/ledger.h"
#include "model/finding.h"

namespace unidle {

// Gathers the runs or nodes that show one kind of waste, and who they belong to.
class Case {
 public:
  Case(const History& history, const Ledger& ledger) : history_(&history), ledger_(&ledger) {}

  void AddRun(std::size_t run, double gpu_hours);
  void AddNode(std::size_t node, double gpu_hours);
  // Names a run's owner without adding to the size.
  void Blame(std::size_t run, double gpu_hours);
  void Blame(const std::string& kind, Name name, double gpu_hours);

  [[nodiscard]] double gpu_hours() const { return gpu_hours_; }
  [[nodiscard]] std::size_t runs() const { return runs_; }
  // Whether it is over 1% of the ledger, which a well-run cluster's scattered waste is not.
  [[nodiscard]] bool IsMaterial() const;
  // The run with most hours, or null.
  [[nodiscard]] const Run* Largest() const { return largest_.empty() ? nullptr : &history_->runs[largest_[0].second]; }

  // A finding with its size, owners and largest jobs filled in.
  [[nodiscard]] Finding Open(std::string id, std::string title) const;

 private:
  const History* history_;
  const Ledger* ledger_;
  double gpu_hours_ = 0;
  double cost_ = 0;
  std::size_t runs_ = 0;
  std::map<std::pair<std::string, Name>, double> owners_;
  std::vector<std::pair<double, std::size_t>> largest_;
  std::vector<std::pair<std::uint32_t, float>> by_run_;
};

// Rounded up, and at least 1.
double MedianCpusPerGpu(const History& history, const Ledger& ledger);
// As many as the typical GPU job wants, unless a recorded job with no GPU would then not fit its node.
double CpusToKeepPerGpu(const History& history, const Ledger& ledger);

// Each adds the findings of one family.
void FindJobWaste(const History& history, const Ledger& ledger, std::vector<Finding>& findings);
void FindRecordWaste(const History& history, const Ledger& ledger, std::vector<Finding>& findings);
void FindClusterWaste(const History& history, const Ledger& ledger, std::vector<Finding>& findings);

}  // namespace unidle
