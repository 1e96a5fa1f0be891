#include "formats/table/columns.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "base/time.h"

namespace unidle {
namespace {

struct FieldNames {
  std::string_view name;
  std::string_view aliases;  // Squashed, best first.
};

constexpr std::array<FieldNames, kFieldCount> kFields = {{
    {"id", "jobid id job jobnumber jobno runid taskid podname pod"},
    {"name", "jobname name"},
    {"submit",
     "submit submittime submitted submittedat submittedtime submission submissiontime submitdate arrival arrivaltime "
     "created createdat creationtime queuedat timestamp"},
    {"start", "start starttime started startedat startdate begin begintime scheduledtime"},
    {"end",
     "end endtime ended endedat enddate finish finishtime finished finishedat completedat completiontime stop stoptime "
     "deletiontime"},
    {"wait", "wait waittime queuetime queuewait"},
    {"duration", "duration runtime elapsed elapsedtime elapsedraw service servicetime executiontime"},
    {"limit", "limit timelimit walltimelimit walllimit requestedtime reqtime maxtime"},
    {"gpus",
     "gpus gpu numgpus numgpu ngpus ngpu gpucount gpunum numberofgpus gpusallocated allocatedgpus allocgpus "
     "gpusrequested requestedgpus"},
    {"gpu_model", "gpumodel gputype gpuname chiptype accelerator acceleratortype"},
    {"gpu_index", "gpuindex gpuidx gpuid"},
    {"cpus", "cpus cpu numcpus numcpu ncpus cpucount cpunum cores"},
    {"memory", "memory mem ram"},
    {"node", "node nodename nodelist host hostname machine machineid server sn"},
    {"user", "user username userid owner uid"},
    {"account", "account project team namespace tenant group department"},
    {"partition", "partition queue pool vc"},
    {"kind", "kind workloadkind workloadtype jobtype workload class type"},
    {"state", "state status finalstatus outcome jobstate jobstatus result phase podphase"},
    {"utilization", "utilization utilisation gpuutilization gpuutilisation gpuutil util avggpuutil meangpuutil"},
    {"cluster", "cluster"},
}};

bool IsTime(Field field) { return field == Field::kSubmit || field == Field::kStart || field == Field::kEnd; }

bool IsUnitOf(Field field, std::string_view unit) {
  if (IsTime(field)) {
    return SecondsPerUnit(unit) || IsOneOf(unit, {"dmy", "mdy", "ymd", "excel", "utc", "epoch", "unix"});
  }
  if (field == Field::kWait || field == Field::kDuration || field == Field::kLimit) {
    return SecondsPerUnit(unit).has_value();
  }
  if (field == Field::kMemory) {
    return MibPerUnit(unit).has_value();
  }
  if (field == Field::kCpus) {
    return unit == "milli";
  }
  return field == Field::kUtilization && IsOneOf(unit, {"percent", "pct", "%", "ratio", "fraction"});
}

// The heading's last word, as in "runtime_h", "Runtime (min)" or "RuntimeHours", if it is a unit.
std::string UnitInHeading(Field field, std::string_view heading) {
  const auto starts_word = [&](std::size_t at) {
    return IsLetter(heading[at]) && (!IsLetter(heading[at - 1]) || (heading[at] <= 'Z' && heading[at - 1] >= 'a'));
  };
  std::size_t word = heading.size();
  for (std::size_t at = 1; at < heading.size(); ++at) {
    word = starts_word(at) ? at : word;
  }
  const std::string unit = Squash(heading.substr(word));
  return IsUnitOf(field, unit) ? unit : "";
}

}  // namespace

std::string_view NameOf(Field field) { return kFields[static_cast<std::size_t>(field)].name; }

std::optional<double> SecondsPerUnit(std::string_view unit) {
  if (unit == "ns") {
    return 1e-9;
  }
  if (unit == "us") {
    return 1e-6;
  }
  const auto one = unit.empty() || !IsLetter(unit[0]) ? std::nullopt : ParseDuration("1" + std::string(unit));
  return one ? std::optional(Seconds(*one)) : std::nullopt;
}

// GB is read as GiB, as schedulers do.
std::optional<double> MibPerUnit(std::string_view unit) {
  if (IsOneOf(unit, {"b", "bytes"})) {
    return 1 / kMebibyte;
  }
  const std::size_t power = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (power == std::string_view::npos || !IsOneOf(unit.substr(1), {"", "i", "b", "ib"})) {
    return std::nullopt;
  }
  return static_cast<double>(std::uint64_t{1} << (10 * power)) / 1024;
}

Result<ColumnMap> ParseColumnMap(std::string_view text) {
  ColumnMap map;
  for (const std::string_view entry : Split(text, ',')) {
    if (Trim(entry).empty()) {
      continue;
    }
    const auto [name, target] = Cut(entry, '=');
    const auto* known = std::ranges::find(kFields, Lower(Trim(name)), &FieldNames::name);
    if (known == kFields.end() || Trim(target).empty()) {
      std::string names;
      for (const FieldNames& field : kFields) {
        names += fmt::format(" {}", field.name);
      }
      return InputError(
          fmt::format("--columns {}: write FIELD=COLUMN[:UNIT], where FIELD is one of{}", Quoted(entry), names));
    }
    const auto field = static_cast<Field>(known - kFields.begin());
    const auto [column, unit] = Cut(target, ':');
    if (!unit.empty() && !IsUnitOf(field, Lower(Trim(unit)))) {
      return InputError(fmt::format("--columns {}: {} is not a unit of {}; see docs/inputs.md", Quoted(entry),
                                    Quoted(unit), known->name));
    }
    map[field] = {std::string(Trim(column)), Lower(Trim(unit))};
  }
  return map;
}

// A heading may carry its unit, as in "duration_s" or "Memory (GB)".
bool Columns::Recognise(Field field, std::string_view aliases, const std::vector<std::string>& header) {
  for (const std::string_view alias : SplitWords(aliases)) {
    for (std::size_t column = 0; column < header.size(); ++column) {
      const std::string name = Squash(header[column]);
      if (!name.starts_with(alias) || std::ranges::count(index_, column) > 0) {
        continue;
      }
      const std::string unit = name.substr(alias.size());
      if (unit.empty() ? alias == "service" : !IsUnitOf(field, unit)) {
        continue;
      }
      index_[static_cast<std::size_t>(field)] = column;
      units_[static_cast<std::size_t>(field)] = header[column].contains('%') ? "%" : unit;
      return true;
    }
  }
  return false;
}

Columns::Columns(const std::vector<std::string>& header, const ColumnMap& chosen) {
  for (const auto& [field, choice] : chosen) {
    auto column = std::ranges::find(header, choice.column);
    if (column == header.end()) {
      column = std::ranges::find(header, Squash(RepairUtf8(choice.column)),
                                 [](const std::string& name) { return Squash(RepairUtf8(name)); });
    }
    if (column == header.end()) {
      missing_ = choice.column;
      continue;
    }
    const auto at = static_cast<std::size_t>(field);
    // The heading's own unit holds unless the user names another.
    index_[at] = column - header.begin();
    units_[at] = choice.unit.empty() ? UnitInHeading(field, *column) : choice.unit;
  }
  for (std::size_t i = 0; i < kFieldCount; ++i) {
    if (!index_[i]) {
      Recognise(static_cast<Field>(i), kFields[i].aliases, header);
    }
  }
  // "Wall time" is the limit beside a run time, and otherwise the run time.
  const Field wall_time = Has(Field::kDuration) || Has(Field::kEnd) ? Field::kLimit : Field::kDuration;
  if (!Has(wall_time)) {
    Recognise(wall_time, "walltime", header);
  }
}

std::size_t Columns::CountKnown() const {
  return static_cast<std::size_t>(std::ranges::count_if(index_, [](const auto& index) { return index.has_value(); }));
}

bool Columns::ListsJobs() const {
  const bool has_length = Has(Field::kDuration) || (Has(Field::kEnd) && (Has(Field::kStart) || Has(Field::kSubmit)));
  return has_length && (Has(Field::kGpus) || Has(Field::kGpuIndex));
}

bool Columns::ListsNodes() const {
  return Has(Field::kNode) && Has(Field::kGpus) && !Has(Field::kId) && !Has(Field::kUser) && !Has(Field::kSubmit) &&
         !Has(Field::kStart) && !Has(Field::kEnd) && !Has(Field::kDuration);
}

}  // namespace unidle
