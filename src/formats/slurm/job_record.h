#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/records.h"

namespace unidle::slurm {

// One job as text, whichever command and form it came in. A view with no data marks a field that the source lacks.
struct JobRecord {
  Origin origin = Origin::kAccounting;
  std::string_view id;
  std::string_view raw_id;
  std::string_view cluster;
  std::string_view name;
  std::string_view user;
  std::string_view account;
  std::string_view partition;
  std::string_view qos;
  std::string_view reservation;
  std::string_view state;
  std::string_view reason;
  std::string_view submit;
  std::string_view eligible;
  std::string_view start;
  std::string_view end;
  std::string_view elapsed;  // Seconds, or a clock form.
  std::string_view suspended;
  std::string_view limit;  // Minutes, or a clock form.
  std::string_view nodes;
  std::string_view node_count;
  std::string_view cpus;
  std::string_view allocated_tres;
  std::string_view requested_tres;
  std::string_view gres_per_job;
  std::string_view gres_per_node;
  std::string_view admin_comment;
  std::string_view usage_tres;
  std::string_view failed_node;
  // Pairs of a host list and the GRES held on each of its nodes.
  std::vector<std::pair<std::string_view, std::string_view>> gres_detail;
};

inline bool IsStep(std::string_view id) { return id.contains('.') && !id.contains('['); }

// Adds the job to `records`. A step adds only its gres/gpuutil, to the job before it.
Parsed<void> AddJob(const JobRecord& job, Records& records);

// The tasks of an id such as "7_[1-19:2%4]"; nothing for any other id.
struct ArrayRange {
  std::string_view job;
  std::vector<std::array<std::int64_t, 3>> runs_of_tasks;  // First, last, step.
  std::int64_t throttle = 0;

  static std::optional<ArrayRange> Parse(std::string_view id);
  [[nodiscard]] std::int64_t Count() const;
  [[nodiscard]] bool Contains(std::int64_t task) const;
};

}  // namespace unidle::slurm
