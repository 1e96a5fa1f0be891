#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/finding.h"

namespace unidle {

// The share of a job's GPU time that a change would give back. Always an estimate.
struct Saving {
  double low = 0;
  double high = 0;
  std::optional<double> of_gpus;  // Set where it is a share of more GPUs than the job uses.
};

// A line of the job's own code, and what to do there.
struct CodePlace {
  std::string file;
  int line = 0;
  std::string advice;
};

struct CodeChange {
  CodeChange(std::string sentence, std::optional<CodePlace> where = {})
      : text(std::move(sentence)), place(std::move(where)) {}
  CodeChange(const char* sentence) : text(sentence) {}

  std::string text;  // Begins with "file:line: " where it has a place.
  std::optional<CodePlace> place;
};

// One kind of waste inside a job, and what to change.
struct Diagnosis {
  std::string id;
  std::string title;
  std::optional<Saving> saving;  // Unknown where the evidence shows the fault and not its size.
  std::vector<Evidence> evidence;
  std::vector<CodeChange> changes;  // The first matters most.
};

// A job's figures by name, in the order in which they are shown. Names end in their unit.
class Metrics {
 public:
  using Entry = std::pair<std::string, std::optional<double>>;

  void Set(std::string_view name, std::optional<double> value) {
    const auto entry = std::ranges::find(entries_, name, &Entry::first);
    (entry == entries_.end() ? entries_.emplace_back(name, value) : *entry).second = value;
  }
  void SetPercent(std::string_view name, std::optional<double> ratio) {
    Set(name, ratio ? std::optional(*ratio * 100) : std::nullopt);
  }
  std::optional<double> operator[](std::string_view name) const {
    const auto entry = std::ranges::find(entries_, name, &Entry::first);
    return entry == entries_.end() ? std::nullopt : entry->second;
  }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

// What a profile and a run have in common, and what a saved report of either gives back.
struct JobSummary {
  std::string source;
  std::string headline;
  Metrics metrics;
  std::vector<Diagnosis> findings;  // Largest first.
};

}  // namespace unidle
