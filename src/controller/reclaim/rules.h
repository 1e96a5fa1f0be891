#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/yaml.h"
#include "controller/reclaim/job.h"

namespace unidle::reclaim {

// A part must match every list that is not empty, and any one pattern of each.
struct Scope {
  std::vector<Kind> kinds;
  std::vector<std::string> partitions;
  std::vector<std::string> accounts;
  std::vector<std::string> users;
  std::vector<std::string> qos;
  std::vector<std::string> names;
  std::map<std::string, std::string> labels;

  [[nodiscard]] bool Matches(const Part& part, bool in_any_case = false) const;
};

struct Rule {
  std::string name = "default";
  Scope scope;
  Duration idle_for{};
  Duration grace = std::chrono::minutes{30};
  Duration max_snooze = std::chrono::hours{8};
  Duration checkpoint_wait = std::chrono::minutes{5};
  double busy_gpu_percent = 5;
  double busy_cpu_cores = 0.25;
  bool check_cpu = true;
  bool only_when_waiting = false;
  Action action = Action::kCancel;
};

struct Rules {
  std::vector<Rule> rules;
  std::vector<Scope> exempt;
  Duration max_gap = std::chrono::minutes{2};
  bool trust_gpu_indexes = false;
  int max_actions = 5;
  int max_warnings = 50;
  bool warn_on_job = true;
  std::string webhook;
  std::vector<std::string> mail_command;

  // The first that matches all of the job. Only one that names `serving` matches a server.
  [[nodiscard]] const Rule* For(const Job& job) const;
  // Whether any part of it is. Case is ignored, since a slip in an exemption would cost a job.
  [[nodiscard]] bool Exempts(const Job& job) const;
};

// `file` is the whole of the file at `path`, or empty. `flags` are further keys, which go before the file's.
Result<Rules> ReadRules(const YamlNode& file, const std::string& path, const std::vector<YamlNode>& flags,
                        bool on_slurm);

}  // namespace unidle::reclaim
