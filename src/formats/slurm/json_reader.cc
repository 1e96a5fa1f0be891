#include "formats/slurm/json_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/escape.h"
#include "base/text.h"
#include "formats/slurm/cluster_table.h"
#include "formats/slurm/job_record.h"
#include "formats/slurm/node_record.h"
#include "model/host_list.h"

namespace unidle::slurm {
namespace {

// Turns JSON values into the text that Slurm's other forms hold, so that one reader interprets both.
class Texts {
 public:
  // Later versions wrap a number as {set, infinite, number}.
  std::string_view operator()(Json value) {
    if (!value.is_object()) {
      return Keep(value.Text());
    }
    return Keep(value["set"].IsTrue() && !value["infinite"].IsTrue() ? value["number"].Text() : "");
  }
  std::string_view Keep(std::string text) { return texts_.emplace_back(std::move(text)); }

  std::string_view Tres(Json list) {
    std::vector<std::string> entries;
    for (const Json entry : list.Items()) {
      const std::string_view name = entry["name"].String();
      if (entry["count"].Number() >= 0) {
        entries.push_back(
            fmt::format("{}{}{}={}", entry["type"].String(), name.empty() ? "" : "/", name, entry["count"].Text()));
      }
    }
    return Keep(Join(entries, ","));
  }

  std::string_view JobId(Json id, Json array_job, Json task, Json waiting_tasks, Json het_job, Json offset) {
    Texts& text = *this;
    if (IsSet(text(array_job)) && !text(waiting_tasks).empty()) {
      return Keep(fmt::format("{}_[{}]", text(array_job), TaskList(text(waiting_tasks))));
    }
    if (IsSet(text(array_job)) && !text(task).empty()) {
      return Keep(fmt::format("{}_{}", text(array_job), text(task)));
    }
    if (IsSet(text(het_job))) {
      return Keep(fmt::format("{}+{}", text(het_job), text(offset)));
    }
    return text(id);
  }

  static bool IsSet(std::string_view number) { return !number.empty() && number != "0"; }

 private:
  // Accounting can give waiting tasks as a bit mask in hexadecimal.
  static std::string TaskList(std::string_view tasks) {
    if (!tasks.starts_with("0x")) {
      return std::string(tasks);
    }
    std::vector<std::string> list;
    for (std::size_t bit = 0; bit < (tasks.size() - 2) * 4; ++bit) {
      const std::size_t digit = std::string_view("0123456789abcdef").find(ToLower(tasks[tasks.size() - 1 - bit / 4]));
      if (((digit >> (bit % 4)) & 1U) == 1) {
        list.push_back(std::to_string(bit));
      }
    }
    return Join(list, ",");
  }

  std::deque<std::string> texts_;
};

std::string PeakUsage(Json steps) {
  std::optional<double> peak;
  for (const Json step : steps.Items()) {
    for (const Json entry : step["tres"]["requested"]["max"].Items()) {
      if (entry["name"].String() == "gpuutil") {
        peak = std::max(peak, entry["count"].Number());
      }
    }
  }
  return peak >= 0 ? fmt::format("gres/gpuutil={}", peak.value_or(0)) : "";
}

Parsed<void> ReadAccountedJob(Json job, Records& records) {
  records.SetFormat("sacct JSON");
  records.has_job_history = true;
  Texts text;
  const Json time = job["time"];
  const Json array = job["array"];
  return AddJob({.id = text.JobId(job["job_id"], array["job_id"], array["task_id"], array["task"], job["het"]["job_id"],
                                  job["het"]["job_offset"]),
                 .raw_id = text(job["job_id"]),
                 .cluster = text(job["cluster"]),
                 .name = text(job["name"]),
                 .user = text(job["user"]),
                 .account = text(job["account"]),
                 .partition = text(job["partition"]),
                 .qos = text(job["qos"]),
                 .reservation = job["reservation"]["name"].String(),
                 .state = text(job["state"]["current"]),
                 .reason = text(job["state"]["reason"]),
                 .submit = text(time["submission"]),
                 .eligible = text(time["eligible"]),
                 .start = text(time["start"]),
                 .end = text(time["end"]),
                 .elapsed = text(time["elapsed"]),
                 .suspended = text(time["suspended"]),
                 .limit = text(time["limit"]),
                 .nodes = text(job["nodes"]),
                 .node_count = text(job["allocation_nodes"]),
                 .allocated_tres = text.Tres(job["tres"]["allocated"]),
                 .requested_tres = text.Tres(job["tres"]["requested"]),
                 .admin_comment = text(job["comment"]["administrator"]),
                 .usage_tres = text.Keep(PeakUsage(job["steps"])),
                 .failed_node = text(job["failed_node"])},
                records);
}

Parsed<void> ReadQueuedJob(Json job, Records& records) {
  records.SetFormat("squeue JSON");
  records.has_queue_listing = true;
  Texts text;
  JobRecord record{.origin = Origin::kQueue,
                   .id = text.JobId(job["job_id"], job["array_job_id"], job["array_task_id"], job["array_task_string"],
                                    job["het_job_id"], job["het_job_offset"]),
                   .raw_id = text(job["job_id"]),
                   .cluster = text(job["cluster"]),
                   .name = text(job["name"]),
                   .user = text(job["user_name"].String().empty() ? job["user_id"] : job["user_name"]),
                   .account = text(job["account"]),
                   .partition = text(job["partition"]),
                   .qos = text(job["qos"]),
                   .reservation = text(job["resv_name"]),
                   .state = text(job["job_state"]),
                   .reason = text(job["state_reason"]),
                   .submit = text(job["submit_time"]),
                   .eligible = text(job["eligible_time"]),
                   .start = text(job["start_time"]),
                   .end = text(job["end_time"]),
                   .limit = text(job["time_limit"]),
                   .nodes = text(job["nodes"]),
                   .node_count = text(job["node_count"]),
                   .cpus = text(job["cpus"]),
                   .allocated_tres = text(job["tres_alloc_str"]),
                   .requested_tres = text(job["tres_req_str"]),
                   .gres_per_job = text(job["tres_per_job"]),
                   .gres_per_node = text(job["tres_per_node"]),
                   .admin_comment = text(job["admin_comment"])};
  const auto hosts = ExpandHostList(record.nodes).value_or(std::vector<std::string>());
  const std::vector<Json> detail = job["gres_detail"].Items();
  for (std::size_t i = 0; i < hosts.size() && detail.size() == hosts.size(); ++i) {
    record.gres_detail.emplace_back(hosts[i], detail[i].String());
  }
  return AddJob(record, records);
}

Parsed<void> ReadNode(Json node, Records& records) {
  records.SetFormat("Slurm nodes JSON");
  Texts text;
  return AddNodes({.hosts = text(node["name"]),
                   .hostname = text(node["hostname"]),
                   .address = text(node["address"]),
                   .state = text.Keep(node["state"].Text() + "," + node["state_flags"].Text()),
                   .partitions = text(node["partitions"]),
                   .cpus = text(node["cpus"]),
                   .memory_mib = text(node["real_memory"]),
                   .gres = text(node["gres"]),
                   .tres = text(node["tres"]),
                   .used_gres = text(node["gres_used"]),
                   .used_tres = text(node["tres_used"]),
                   .used_cpus = text(node["alloc_cpus"]),
                   .used_memory_mib = text(node["alloc_memory"])},
                  records);
}

// From 23.02, sinfo gives one item for each set of like nodes in a partition.
Parsed<void> ReadNodeSet(Json set, Records& records) {
  records.SetFormat("sinfo JSON");
  Texts text;
  const bool one = set["nodes"]["nodes"].Items().size() == 1;
  return AddNodes({.hosts = text(set["nodes"]["nodes"]),
                   .state = text(set["node"]["state"]),
                   .partitions = text(set["partition"]["name"]),
                   .cpus = text(set["cpus"]["maximum"]),
                   .memory_mib = text(set["memory"]["maximum"]),
                   .gres = text(set["gres"]["total"]),
                   .used_gres = text(set["gres"]["used"]),
                   .used_cpus = one ? text(set["cpus"]["allocated"]) : "",
                   .used_memory_mib = one ? text(set["memory"]["allocated"]) : ""},
                  records);
}

Parsed<void> ReadReservation(Json item, Records& records) {
  records.SetFormat("Slurm reservations JSON");
  Texts text;
  return AddReservation(text(item["name"]), text(item["node_list"]), text(item["start_time"]), text(item["end_time"]),
                        text(item["flags"]), records);
}

// sacct shows an ordinary user's own jobs unless it is given -a.
bool ShowsSomeUsersOnly(Json meta) {
  bool all = meta["client"]["user"].String() == "root";
  bool some = false;
  for (const Json word : meta["command"].Items()) {
    const std::string_view flag = word.String();
    all |= flag == "--allusers" || (flag.starts_with('-') && !flag.starts_with("--") && flag.contains('a'));
    some |= IsOneOf(Cut(flag, '=').first, {"-u", "--user", "--uid", "-A", "--accounts", "-j", "--jobs"});
  }
  return meta["command"].At(0).String().ends_with("sacct") && meta["command"].At(1).present() && (some || !all);
}

}  // namespace

std::optional<Parsed<void>> TryJsonItem(std::string_view list, Json item, Records& records) {
  std::optional<Parsed<void>> read;
  if (item["job_id"].present() && item["time"].is_object()) {
    read = ReadAccountedJob(item, records);
  } else if (list == "jobs" && item["job_state"].present()) {
    read = ReadQueuedJob(item, records);
  } else if (list == "nodes" && item["name"].present() && (item["real_memory"].present() || item["gres"].present())) {
    read = ReadNode(item, records);
  } else if (list == "sinfo") {
    read = ReadNodeSet(item, records);
  } else if (list == "reservations") {
    read = ReadReservation(item, records);
  }
  if (read) {
    records.scheduler = Scheduler::kSlurm;
  }
  return read;
}

std::optional<Status> TryJsonEnvelope(Json root, const Input& input, Records& records) {
  const Json meta = root["meta"];
  if (!meta["plugin"].present() && !meta["Slurm"].present() && !meta["slurm"].present()) {
    return std::nullopt;
  }
  if (const Json error = root["errors"].At(0); error.present() && records.sources.back().records == 0) {
    const std::string_view text =
        error["description"].String().empty() ? error["error"].String() : error["description"].String();
    return InputError(input.name() + ": Slurm answered with an error: " + Quoted(text));
  }
  if (records.sources.back().format.empty()) {
    records.SetFormat("Slurm JSON");
    if (root["jobs"].is_array()) {
      (root["last_backfill"].present() ? records.has_queue_listing : records.has_job_history) = true;
    }
  }
  records.lacks_users |= ShowsSomeUsersOnly(meta);
  return Status();
}

}  // namespace unidle::slurm
