#include <algorithm>
#include <string>

#include "base/input_limits.h"
#include "base/text.h"
#include "formats/slurm/cluster_table.h"
#include "formats/slurm/job_record.h"
#include "formats/slurm/node_record.h"
#include "formats/slurm/text_reader.h"

namespace unidle::slurm {
namespace {

bool StartsRecord(std::string_view line) {
  return line.contains('=') && IsOneOf(Cut(line, '=').first, {"NodeName", "JobId", "PartitionName", "ReservationName"});
}

// The Key=Value pairs of one record. A value runs on over spaces until the next key.
class Pairs {
 public:
  explicit Pairs(std::string_view text) {
    // A job's name is its owner's text and can look like further keys, so it is bounded by the key that follows it.
    const std::size_t name = text.starts_with("JobId=") ? text.find(" JobName=") : std::string_view::npos;
    const std::size_t after_name = text.find("UserId=", name);
    if (after_name == std::string_view::npos) {
      Add(text);
      return;
    }
    Add(text.substr(0, name));
    pairs_.emplace_back("JobName", Trim(text.substr(name + 9, after_name - name - 9)));
    Add(text.substr(after_name));
  }

  // The first value wins, because free text (reasons, comments, paths) comes late in a record.
  std::string_view operator[](std::string_view key) const {
    const auto found = std::ranges::find(pairs_, key, [](const auto& pair) { return pair.first; });
    return found == pairs_.end() ? std::string_view() : found->second;
  }
  [[nodiscard]] const auto& all() const { return pairs_; }

 private:
  void Add(std::string_view text) {
    for (const std::string_view word : SplitWords(text)) {
      if (word.contains('=') && word[0] >= 'A' && word[0] <= 'Z') {
        pairs_.push_back(Cut(word, '='));
      } else if (!pairs_.empty()) {
        pairs_.back().second = std::string_view(pairs_.back().second.begin(), word.end());
      }
    }
  }

  std::vector<std::pair<std::string_view, std::string_view>> pairs_;
};

std::string_view FirstWord(std::string_view value) { return value.substr(0, value.find_first_of(" \n")); }

Parsed<void> ReadNode(const Pairs& node, Records& records) {
  return AddNodes({.hosts = node["NodeName"],
                   .hostname = node["NodeHostName"],
                   .address = node["NodeAddr"],
                   .state = node["State"],
                   .partitions = node["Partitions"],
                   .cpus = node["CPUTot"].empty() ? node["CPUs"] : node["CPUTot"],
                   .memory_mib = node["RealMemory"],
                   .gres = FirstWord(node["Gres"]),
                   .tres = FirstWord(node["CfgTRES"]),
                   .used_gres = FirstWord(node["GresUsed"]),
                   .used_tres = FirstWord(node["AllocTRES"]),
                   .used_cpus = node["CPUAlloc"],
                   .used_memory_mib = node["AllocMem"]},
                  records);
}

Parsed<void> ReadJob(const Pairs& job, Records& records) {
  std::string id(job["JobId"]);
  if (const std::string task(job["ArrayTaskId"]); !task.empty()) {
    id = std::string(job["ArrayJobId"]) + (AllDigits(task) ? "_" + task : "_[" + task + "]");
  } else if (!job["HetJobOffset"].empty()) {
    id = std::string(job["HetJobId"]) + "+" + std::string(job["HetJobOffset"]);
  }
  JobRecord record{.origin = Origin::kQueue,
                   .id = id,
                   .raw_id = job["JobId"],
                   .name = job["JobName"],
                   .user = Cut(job["UserId"], '(').first,
                   .account = job["Account"],
                   .partition = job["Partition"],
                   .qos = job["QOS"],
                   .reservation = job["Reservation"],
                   .state = job["JobState"],
                   .reason = job["Reason"],
                   .submit = job["SubmitTime"],
                   .eligible = job["EligibleTime"],
                   .start = job["StartTime"],
                   .end = job["EndTime"],
                   .elapsed = job["RunTime"],
                   .limit = job["TimeLimit"],
                   .nodes = job["NodeList"],
                   .node_count = job["NumNodes"],
                   .cpus = job["NumCPUs"],
                   .allocated_tres = job["TRES"].empty() ? job["AllocTRES"] : job["TRES"],
                   .requested_tres = job["ReqTRES"],
                   .gres_per_job = job["TresPerJob"],
                   .gres_per_node = job["TresPerNode"],
                   .admin_comment = job["AdminComment"]};
  std::string_view hosts;
  for (const auto& [key, value] : job.all()) {
    if (key == "Nodes") {
      hosts = value;
    }
    if (key == "GRES") {
      record.gres_detail.emplace_back(hosts, value);
    }
    if (key == "MinCPUsNode") {
      break;
    }
  }
  records.has_queue_listing = true;
  return AddJob(record, records);
}

Parsed<void> ReadPartition(const Pairs& partition, Records& records) {
  const std::vector<std::string> hosts = UNIDLE_TRY(records.ListHosts(partition["Nodes"]));
  for (const std::string& host : hosts) {
    records.nodes.push_back(
        {.name = records.Intern(host), .listed = false, .partitions = {records.Intern(partition["PartitionName"])}});
  }
  return {};
}

Parsed<void> ReadRecord(std::string_view text, Records& records) {
  const Pairs pairs(text);
  if (text.starts_with("NodeName=")) {
    return ReadNode(pairs, records);
  }
  if (text.starts_with("JobId=")) {
    return ReadJob(pairs, records);
  }
  if (text.starts_with("PartitionName=")) {
    return ReadPartition(pairs, records);
  }
  return AddReservation(pairs["ReservationName"], pairs["Nodes"], pairs["StartTime"], pairs["EndTime"], pairs["Flags"],
                        records);
}

Status ReadScontrol(Input& input, Records& records) {
  records.SetFormat("scontrol");
  records.scheduler = Scheduler::kSlurm;
  std::string record;
  std::int64_t first_line = 0;
  const auto finish = [&] {
    if (!record.empty()) {
      records.Count(ReadRecord(record, records), input, first_line);
    }
    record.clear();
  };
  while (const auto line = input.NextLine()) {
    if (StartsRecord(*line)) {
      finish();
      first_line = input.line();
      record = *line;
    } else if (!record.empty() && !line->starts_with('#')) {
      (record += '\n') += *line;
    }
    if (record.size() > limits::kLineBytes) {
      return InputError(input.At(first_line, "the record is longer than the limit of 4 MiB"));
    }
  }
  finish();
  return input.status();
}

}  // namespace

std::optional<Status> TryScontrol(const std::vector<std::string>& head, Input& input, Records& records) {
  if (IsOneOf(Trim(head.front()), {"No jobs in the system", "No reservations in the system"})) {
    records.SetFormat("scontrol");
    records.has_queue_listing |= head.front().contains("jobs");
    return Status();
  }
  const auto first = std::ranges::find_if(head, StartsRecord);
  if (first == head.end()) {
    return std::nullopt;
  }
  // slurm.conf looks much the same, but leaves values to defaults and other files.
  if (std::ranges::any_of(head, [](const std::string& line) {
        return ContainsAny(line, {"NodeName=DEFAULT", "SlurmctldHost=", " File=/"});
      })) {
    return UnusableError(input.name() + ": this is Slurm's configuration; use the output of 'scontrol show node -d'");
  }
  return ReadScontrol(input, records);
}

}  // namespace unidle::slurm
