#include "controller/reclaim/slurm_queue.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <random>
#include <string_view>
#include <utility>

#include "base/escape.h"
#include "base/input.h"
#include "base/input_limits.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "clients/slurm.h"
#include "controller/reclaim/slurm_words.h"
#include "formats/read.h"
#include "formats/slurm/job_record.h"
#include "formats/slurm/resources.h"
#include "model/gpu.h"
#include "model/host_list.h"

namespace unidle::reclaim {
namespace {

constexpr auto kFields = std::to_array<std::string_view>(
    {"JobID",     "JobArrayID", "HetJobID",     "State",         "Reason",     "SubmitTime", "StartTime", "EndTime",
     "TimeLimit", "RestartCnt", "UserName",     "Account",       "Partition",  "QOS",        "NodeList",  "NumNodes",
     "BatchFlag", "Requeue",    "tres-per-job", "tres-per-node", "tres-alloc", "Name",       "Comment"});

struct Row {
  std::span<const std::string_view> values;

  std::string_view operator[](std::string_view field) const {
    const std::string_view value =
        values[static_cast<std::size_t>(std::ranges::find(kFields, field) - kFields.begin())];
    return value == "(null)" ? "" : value;
  }
};

// What only `scontrol show job` tells.
struct Detail {
  int records = 0;
  Maybe<Time> start;
  Maybe<Time> resumed;
  std::map<std::string, std::vector<int>> indexes;
};

Maybe<Time> Moment(std::string_view text) { return TimeOf(ParseNumber(text).value_or(-1)); }

Status ReadInto(std::string text, std::string name, Records& records) {
  Input input = UNIDLE_TRY(Input::FromBytes(std::move(text), std::move(name)));
  const Status read = ReadInput(input, records);
  return read ? read : ExternalError(read.error().message);
}

void AddIndexes(std::string_view hosts, std::string_view held, Detail& detail) {
  for (const std::string& host : ExpandHostList(hosts).value_or(std::vector<std::string>())) {
    for (const slurm::Gres& gres : slurm::ParseGres(held).value_or(std::vector<slurm::Gres>())) {
      // A MIG instance's index is Slurm's own, and is not the card's.
      if (!FindMigProfile(gres.type)) {
        std::ranges::copy(gres.indexes, std::back_inserter(detail.indexes[host]));
      }
    }
  }
}

// An owner's text can pose as another job's record there, so a job with two records has none that can be trusted.
// The reader of scontrol's files is not used, since one job's name could make it refuse the whole text.
Result<std::map<std::string, Detail>> ListDetails(const Job* only, const SlurmRunner& run) {
  std::vector<std::string> command = {"scontrol", "--local", "-ad", "show", "job"};
  if (only != nullptr) {
    command.push_back(only->id);
  }
  const std::string text = UNIDLE_TRY(run(command));
  std::map<std::string, Detail> details;
  Detail* current = nullptr;
  for (const std::string_view line : Split(text, '\n')) {
    const auto [key, rest] = Cut(line, '=');
    const std::string_view value = Cut(rest, ' ').first;
    if (key == "JobId") {
      current = &details[std::string(value)];
      ++current->records;
    } else if (current == nullptr || key == "   MinCPUsNode") {
      current = nullptr;
    } else if (key == "   StartTime") {
      current->start = Moment(value);
    } else if (key == "   SuspendTime") {
      current->resumed = std::max(current->resumed, Moment(value));
    } else if (const std::size_t at = rest.find(" GRES="); key == "     Nodes" && at != std::string_view::npos) {
      AddIndexes(value, Trim(Cut(rest.substr(at), '=').second), *current);
    }
  }
  return details;
}

bool HoldsNothing(std::string_view state) {
  return state.starts_with("REQUEUE") || IsOneOf(state, {"PENDING", "COMPLETING", "COMPLETED", "CANCELLED", "FAILED",
                                                         "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE",
                                                         "OUT_OF_MEMORY", "SPECIAL_EXIT", "REVOKED", "STAGE_OUT"});
}

std::string InstanceOf(const Row& row) {
  return fmt::format("{}@{}.{}.{}", row["JobID"], row["SubmitTime"], row["StartTime"], row["RestartCnt"]);
}

class Builder {
 public:
  Builder(const SlurmNodes& nodes, std::map<std::string, Detail> details)
      : nodes_(nodes), details_(std::move(details)) {}

  void Add(const Row& row) {
    if (row["State"] == "PENDING") {
      AddWaiting(row);
    } else if (!HoldsNothing(row["State"])) {
      const bool is_component = ParseInteger(row["HetJobID"]) > 0;
      holders_[std::string(row[is_component ? "HetJobID" : "JobID"])].push_back(row);
      listing_.staying.insert(InstanceOf(row));
    }
  }

  Listing Finish() {
    for (auto& [number, rows] : holders_) {
      std::ranges::sort(
          rows, {}, [&, leader = number](const Row& row) { return std::pair(row["JobID"] != leader, row["JobID"]); });
      Job job = JobOf(number, rows);
      if (std::ranges::any_of(job.parts, [](const Part& part) { return part.devices > 0; })) {
        listing_.jobs.push_back(std::move(job));
      }
    }
    std::ranges::stable_sort(listing_.jobs, {}, [](const Job& job) { return ParseInteger(job.parts[0].label); });
    return std::move(listing_);
  }

 private:
  std::optional<Run> RunOf(const Row& row) {
    records_.runs.clear();
    const bool is_read = slurm::AddJob({.origin = Origin::kQueue,
                                        .id = row["JobArrayID"],
                                        .state = row["State"] == "PENDING" ? "PENDING" : "RUNNING",
                                        .reason = row["Reason"],
                                        .submit = row["SubmitTime"],
                                        .start = row["StartTime"],
                                        .limit = row["TimeLimit"],
                                        .nodes = row["NodeList"],
                                        .node_count = row["NumNodes"],
                                        .allocated_tres = row["tres-alloc"],
                                        .gres_per_job = row["tres-per-job"],
                                        .gres_per_node = row["tres-per-node"]},
                                       records_)
                             .has_value();
    return is_read && !records_.runs.empty() ? std::optional(records_.runs[0]) : std::nullopt;
  }

  // A job that waits for a limit, a hold or another job would not start on freed GPUs.
  void AddWaiting(const Row& row) {
    const std::optional<Run> run = IsOneOf(row["Reason"], {"Resources", "Priority"}) ? RunOf(row) : std::nullopt;
    if (run && run->gpus > 0) {
      const bool is_share = run->counted_in == GpuCount::kShards || run->counted_in == GpuCount::kMpsShares;
      const auto tasks = slurm::ArrayRange::Parse(row["JobArrayID"]);
      listing_.waiting[fmt::format("{} {}", row["Partition"], (*records_.names)[run->wanted_model])] +=
          (is_share ? 1 : ToGpus(run->gpus)) * static_cast<double>(tasks ? tasks->Count() : 1);
    }
  }

  void AddWanters(const SlurmNode& node, Job& job) const {
    for (const auto& [key, gpus] : listing_.waiting) {
      const auto [partitions, type] = Cut(key, ' ');
      const bool shares = std::ranges::any_of(
          Split(partitions, ','), [&](std::string_view name) { return std::ranges::count(node.partitions, name) > 0; });
      if (shares && (type.empty() || std::ranges::count(node.gpu_types, type) > 0) &&
          std::ranges::count(job.wanted_by, key) == 0) {
        job.wanted_by.push_back(key);
      }
    }
  }

  static Kind KindOfPart(const Part& part) {
    for (const std::string* words : {&part.name, &part.partition, &part.qos}) {
      if (const Kind kind = KindOf(*words); kind != Kind::kUnknown) {
        return kind;
      }
    }
    return part.seats.size() > 1 ? Kind::kTraining : Kind::kBatch;
  }

  // Sets the part's devices, and returns them in physical GPUs.
  static std::optional<double> CountGpus(const Row& row, const Run& run, const SlurmNode& node, Part& part) {
    const double counted = slurm::ParseTres(row["tres-alloc"]).value_or(slurm::Tres()).gpus();
    const bool is_share = run.counted_in == GpuCount::kShards || run.counted_in == GpuCount::kMpsShares;
    const int indexed = part.devices;
    const double asked = is_share ? static_cast<double>(part.seats.size()) : std::ceil(ToGpus(run.gpus));
    part.devices = static_cast<int>(std::max({static_cast<double>(indexed), counted, asked}));
    if (is_share) {
      const double share = run.counted_in == GpuCount::kShards ? node.shard_share : node.mps_share;
      return share > 0 ? std::optional(share * ToGpus(run.gpus)) : std::nullopt;
    }
    // Indexes that do not account for every device say nothing.
    for (Seat& seat : part.seats) {
      seat.indexes.resize(indexed == part.devices ? seat.indexes.size() : 0);
    }
    return run.gpus > 0 ? ToGpus(run.gpus) : indexed;
  }

  void AddPart(const Row& row, Job& job) {
    Part& part = job.parts.emplace_back(Part{.instance = InstanceOf(row),
                                             .label = std::string(row["JobID"]),
                                             .name = RepairUtf8(row["Name"]),
                                             .user = RepairUtf8(row["UserName"]),
                                             .account = RepairUtf8(row["Account"]),
                                             .partition = std::string(row["Partition"]),
                                             .qos = std::string(row["QOS"])});
    Detail& detail = details_[part.label];
    const std::optional<Run> run = RunOf(row);
    SlurmNode node;
    for (const std::string& name : ExpandHostList(row["NodeList"]).value_or(std::vector<std::string>())) {
      node = nodes_.contains(name) ? nodes_.at(name) : SlurmNode{.names = {name}};
      part.seats.push_back({node.names, detail.indexes[name], node.cards});
      part.devices += static_cast<int>(detail.indexes[name].size());
      AddWanters(node, job);
    }
    part.kind = KindOfPart(part);
    const std::optional<double> gpus = run ? CountGpus(row, *run, node, part) : std::nullopt;
    job.gpus = job.gpus && gpus ? std::optional(*job.gpus + *gpus) : std::nullopt;
    const Maybe<Time> start = Moment(row["StartTime"]);
    job.since = std::max({job.since, start.value_or({}), detail.resumed.value_or({})});
    job.snooze = std::max(job.snooze, SnoozeInComment(row["Comment"]));
    if (const Maybe<Time> end = Moment(row["EndTime"]); run && run->limit && end) {
      job.limit = std::min(job.limit.value_or(kDistantFuture), *end);
    }
    if (row["State"] != "RUNNING") {
      job.obstacle = fmt::format("it is {}, not running", Lower(row["State"]));
    } else if (!run || !start || part.seats.empty() || detail.records != 1 || detail.start != start) {
      job.obstacle = "squeue and scontrol do not give one clear account of it";
    }
  }

  Job JobOf(const std::string& number, const std::vector<Row>& rows) {
    const Row& first = rows[0];
    const bool is_heterogeneous = ParseInteger(first["HetJobID"]) > 0;
    Job job;
    // An array's own number is also that of one task, and to cancel it would cancel them all.
    job.id = is_heterogeneous ? number : first["JobArrayID"];
    job.target = is_heterogeneous ? number + "+0" : job.id;
    job.instance = InstanceOf(first);
    job.gpus = 0;
    job.comment = first["Comment"];
    job.bears_warning = WithoutWarning(job.comment) != job.comment;
    job.is_batch = first["BatchFlag"] != "0";
    job.can_requeue = job.is_batch && first["Requeue"] == "1";
    for (const Row& row : rows) {
      AddPart(row, job);
    }
    job.user = job.parts[0].user;
    job.account = job.parts[0].account;
    job.kind = std::ranges::count(job.parts, Kind::kServing, &Part::kind) > 0 ? Kind::kServing : job.parts[0].kind;
    if (first["JobID"] != number || !std::ranges::all_of(job.id, [](char c) { return IsDigit(c) || c == '_'; })) {
      job.obstacle = "it has no id that names it alone";
    }
    return job;
  }

  const SlurmNodes& nodes_;
  std::map<std::string, Detail> details_;
  std::map<std::string, std::vector<Row>> holders_;
  Records records_;
  Listing listing_;
};

}  // namespace

Result<std::string> RunSlurm(std::vector<std::string> arguments) {
  const std::string name = arguments[0];
  Command command = SlurmCommand(std::move(arguments), std::chrono::minutes{2});
  command.environment.emplace_back("SLURM_BITSTR_LEN=0");
  const File output = UNIDLE_TRY(Capture(command));
  if (output.Size() > limits::kDocumentBytes) {
    return ExternalError(name + " printed over 256 MiB");
  }
  std::string text(output.Size(), '\0');
  UNIDLE_TRY(output.ReadAt(0, text));
  return text;
}

Result<SlurmNodes> ListSlurmNodes(const SlurmRunner& run) {
  Records records;
  std::string text = UNIDLE_TRY(run({"scontrol", "-ad", "show", "node"}));
  UNIDLE_TRY(ReadInto(std::move(text), "scontrol show node", records));
  const Names& names = *records.names;
  std::map<std::string, std::set<Name>> bearers;
  for (const Node& node : records.nodes) {
    bearers[names[node.name]].insert(node.name);
    for (const std::string& alias : node.aliases) {
      bearers[alias].insert(node.name);
    }
  }
  SlurmNodes nodes;
  for (const Node& node : records.nodes) {
    SlurmNode& made = nodes[names[node.name]] = {.names = {names[node.name]},
                                                 .cards = static_cast<int>(std::ceil(ToGpus(node.gpus) - 1e-6)),
                                                 .shard_share = ToGpus(node.shard_share),
                                                 .mps_share = ToGpus(node.mps_share)};
    std::ranges::copy_if(node.aliases, std::back_inserter(made.names),
                         [&](const std::string& alias) { return bearers[alias].size() == 1; });
    for (const Name partition : node.partitions) {
      made.partitions.push_back(names[partition]);
    }
    for (const CardSet& offer : node.offers) {
      made.gpu_types.push_back(names[offer.model]);
    }
  }
  return nodes;
}

Result<Listing> ListSlurmJobs(const SlurmNodes& nodes, const Job* only, const SlurmRunner& run) {
  // Names and comments may hold any character, but no owner can foresee this.
  std::random_device random;
  const std::string mark = fmt::format("|{:08x}{:08x}|", random(), random());
  std::vector<std::string> fields;
  fields.reserve(kFields.size());
  for (const std::string_view field : kFields) {
    fields.push_back(fmt::format("{}:0{}", field, mark));
  }
  std::vector<std::string> command = {"squeue", "--local", "-ah", "--states=all", "--Format=" + Join(fields, ",")};
  if (only != nullptr) {
    command.push_back("--user=" + only->user);
  }
  const std::string text = UNIDLE_TRY(run(command));
  std::vector<std::string_view> values;
  std::string_view rest = text;
  for (std::size_t end = rest.find(mark); end != std::string_view::npos; end = rest.find(mark)) {
    values.push_back(values.size() % kFields.size() == 0 ? Trim(rest.substr(0, end)) : rest.substr(0, end));
    rest.remove_prefix(end + mark.size());
  }
  if (!Trim(rest).empty() || values.size() % kFields.size() != 0) {
    return ExternalError("squeue's answer is cut short, or is not in the form that was asked for");
  }
  std::vector<Row> rows;
  for (std::size_t at = 0; at < values.size(); at += kFields.size()) {
    const Row row{std::span(values).subspan(at, kFields.size())};
    if (only == nullptr || row["JobID"] == only->parts[0].label || row["HetJobID"] == only->parts[0].label) {
      rows.push_back(row);
    }
  }
  if (std::ranges::all_of(rows, [](const Row& row) { return HoldsNothing(row["State"]); })) {
    return Listing();
  }
  Builder builder(nodes, UNIDLE_TRY(ListDetails(only, run)));
  for (const Row& row : rows) {
    builder.Add(row);
  }
  return builder.Finish();
}

}  // namespace unidle::reclaim
