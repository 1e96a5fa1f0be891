#include <fmt/core.h>

#include <map>
#include <unordered_map>

#include "base/escape.h"
#include "base/input_limits.h"
#include "base/sqlite.h"
#include "base/text.h"
#include "formats/trace/readers.h"

namespace unidle::trace {
namespace {

// A global thread id holds the process in all but its low 24 bits.
constexpr std::int64_t ProcessOf(std::int64_t id) { return id & ~std::int64_t{0xFFFFFF}; }

// "cudaLaunchKernel_v7000" without its version.
std::string_view CallName(std::string_view name) {
  const std::size_t at = name.rfind("_v");
  return at != std::string_view::npos && AllDigits(name.substr(at + 2)) ? name.substr(0, at) : name;
}

// PyTorch's emit_nvtx numbers each range: "aten::mm, seq = 7, op_id = 12".
std::string_view RangeName(std::string_view name) {
  return name.substr(0, std::min({name.find(", seq = "), name.find(", op_id = "), name.find(", sizes = ")}));
}

class NsightReader {
 public:
  NsightReader(Database database, std::string name, Notes& notes)
      : database_(std::move(database)), name_(std::move(name)), notes_(notes) {}

  Status Read(const TimelineSink& deliver) {
    if (!database_.HasColumn("StringIds", "value")) {
      return UnusableError(name_ + ": a SQLite file, but not an Nsight Systems export");
    }
    UNIDLE_TRY(database_.Query("SELECT id, value FROM StringIds", [&](const SqlRow& row) {
      strings_.emplace(row.Integer(0), row.Text(1).substr(0, limits::kTraceNameBytes));
    }));
    UNIDLE_TRY(ReadWork());
    UNIDLE_TRY(ReadHost());
    UNIDLE_TRY(ReadDevices());
    std::erase_if(processes_, [](const auto& entry) { return entry.second.work.empty(); });
    for (auto& [id, timeline] : processes_) {
      PutInOrder(timeline, name_, notes_);
    }
    if (processes_.empty()) {
      return fault_
                 ? UnusableError(name_ + ": the export holds no GPU work; record with nsys profile --trace=cuda,nvtx")
                 : fault_;
    }
    if (!fault_) {
      WarnOfCut(notes_, name_);
    }
    // Nsight does not record ranks. Launchers start them in order, so process ids stand in.
    const auto count = static_cast<int>(processes_.size());
    for (int rank = 0; rank < count; ++rank) {
      Timeline& timeline = processes_.begin()->second;
      timeline.file = name_;
      timeline.truncated = !fault_;
      timeline.rank = count > 1 ? std::optional(rank) : std::nullopt;
      for (const GpuWork& work : timeline.work) {
        if (const auto known = devices_.find(work.device); known != devices_.end()) {
          timeline.devices.insert(*known);
        }
      }
      deliver(timeline);
      processes_.erase(processes_.begin());
    }
    return {};
  }

 private:
  // Tables and columns differ between versions. Each row starts with its time and its process or thread; a missing
  // column reads as NULL.
  Status Rows(const std::string& table, const char* owner, std::initializer_list<const char*> columns,
              const std::function<void(const SqlRow&, Interval, Timeline&)>& visit) {
    if (!database_.HasColumn(table, "start")) {
      return {};
    }
    std::string sql = fmt::format("SELECT start, end, {}", database_.HasColumn(table, owner) ? owner : "NULL");
    for (const char* column : columns) {
      sql.append(", ").append(database_.HasColumn(table, column) ? column : "NULL");
    }
    std::int64_t number = 0;
    const Status read = database_.Query(sql + " FROM " + table, [&](const SqlRow& row) {
      ++number;
      const Interval time{row.Integer(0), row.Integer(1)};
      const std::int64_t process = ProcessOf(row.Integer(2));
      if (row.IsNull(1)) {
        return;  // A mark, or a range that was still open.
      }
      constexpr Nanos kLatest = INT64_MAX / 2;
      if (time.from < -kLatest || time.to > kLatest || time.to < time.from || time.length() > limits::kTraceNanos) {
        notes_.Skip("the event's start or end is impossible", name_, number, table);
      } else if (processes_.size() >= limits::kTraceThreads && !processes_.contains(process)) {
        notes_.Skip("the export has more than the limit of 4,096 processes", name_, number, table);
      } else {
        visit(row, time, processes_[process]);
      }
    });
    if (!read && read.error().message.contains("malformed")) {
      fault_ = read;
      return {};
    }
    return read;
  }

  std::string_view StringOf(const SqlRow& row, int column) const {
    const auto found = row.IsNull(column) ? strings_.end() : strings_.find(row.Integer(column));
    return found == strings_.end() ? std::string_view() : found->second;
  }

  static std::uint32_t Correlation(const SqlRow& row) {
    return row.IsNull(3) ? 0 : static_cast<std::uint32_t>(row.Integer(3)) + 1;
  }

  static void Add(const SqlRow& row, Interval time, Timeline& timeline, std::string_view name, WorkKind kind,
                  double size) {
    timeline.work.push_back({.time = time,
                             .name = timeline.names.Intern(name),
                             .correlation = Correlation(row),
                             .size = size > 0 && size < 1e18 ? static_cast<float>(size) : 0,
                             .device = static_cast<std::uint8_t>(row.Integer(4)),
                             .kind = kind});
  }

  Status ReadWork() {
    const auto number = [](const SqlRow& row, int column) { return static_cast<double>(row.Integer(column)); };
    UNIDLE_TRY(Rows("CUPTI_ACTIVITY_KIND_KERNEL", "globalPid",
                    {"correlationId", "deviceId", "demangledName", "shortName", "gridX", "gridY", "gridZ"},
                    [&](const SqlRow& row, Interval time, Timeline& timeline) {
                      Add(row, time, timeline, StringOf(row, StringOf(row, 5).empty() ? 6 : 5), WorkKind::kKernel,
                          number(row, 7) * number(row, 8) * number(row, 9));
                    }));
    // By default Nsight records a CUDA graph as a whole, and not its kernels.
    UNIDLE_TRY(Rows("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "globalPid", {"correlationId", "deviceId"},
                    [&](const SqlRow& row, Interval time, Timeline& timeline) {
                      Add(row, time, timeline, "CUDA graph", WorkKind::kKernel, 0);
                    }));
    UNIDLE_TRY(Rows("CUPTI_ACTIVITY_KIND_MEMSET", "globalPid", {"correlationId", "deviceId", "bytes"},
                    [&](const SqlRow& row, Interval time, Timeline& timeline) {
                      Add(row, time, timeline, "Memset", WorkKind::kOnDevice, number(row, 5));
                    }));
    return Rows("CUPTI_ACTIVITY_KIND_MEMCPY", "globalPid",
                {"correlationId", "deviceId", "bytes", "copyKind", "srcKind", "dstKind"},
                [&](const SqlRow& row, Interval time, Timeline& timeline) {
                  const std::int64_t kind = row.Integer(6);
                  const bool to_device = kind == 1 || kind == 3 || kind == 11;
                  const bool to_host = kind == 2 || kind == 4 || kind == 12;
                  const int host_side = to_device ? 7 : 8;
                  const bool pageable = !row.IsNull(host_side) && row.Integer(host_side) == 0;
                  if (to_device) {
                    Add(row, time, timeline, pageable ? "Memcpy HtoD (Pageable -> Device)" : "Memcpy HtoD",
                        WorkKind::kToDevice, number(row, 5));
                  } else if (to_host) {
                    Add(row, time, timeline, pageable ? "Memcpy DtoH (Device -> Pageable)" : "Memcpy DtoH",
                        WorkKind::kToHost, number(row, 5));
                  } else {
                    Add(row, time, timeline, "Memcpy DtoD", WorkKind::kOnDevice, number(row, 5));
                  }
                });
  }

  HostThread* ThreadOf(const SqlRow& row, Timeline& timeline) {
    HostThread*& thread = threads_[row.Integer(2)];
    if (thread == nullptr && timeline.threads.size() < limits::kTraceThreads) {
      thread = &timeline.threads.emplace_back();
    }
    return thread;
  }

  Status ReadHost() {
    UNIDLE_TRY(Rows("CUPTI_ACTIVITY_KIND_RUNTIME", "globalTid", {"correlationId", "nameId"},
                    [&](const SqlRow& row, Interval time, Timeline& timeline) {
                      if (HostThread* thread = ThreadOf(row, timeline)) {
                        thread->calls.push_back(
                            {time, timeline.names.Intern(CallName(StringOf(row, 4))), Correlation(row)});
                      }
                    }));
    for (const char* table : {"CUPTI_ACTIVITY_KIND_OVERHEAD", "PROFILER_OVERHEAD"}) {
      UNIDLE_TRY(Rows(table, "globalTid", {"nameId"}, [&](const SqlRow& row, Interval time, Timeline& timeline) {
        // What the profiler does on its own threads does not hold the job up.
        if (threads_.contains(row.Integer(2))) {
          timeline.overhead.push_back({time, timeline.names.Intern(StringOf(row, 3))});
        }
      }));
    }
    return Rows(
        "NVTX_EVENTS", "globalTid", {"text", "textId"}, [&](const SqlRow& row, Interval time, Timeline& timeline) {
          const std::string_view name =
              RangeName(row.IsNull(3) ? StringOf(row, 4) : row.Text(3).substr(0, limits::kTraceNameBytes));
          if (HostThread* thread = ThreadOf(row, timeline)) {
            const bool is_operator =
                name.starts_with("aten::") || name.starts_with("autograd::") || name.starts_with("c10d::");
            (is_operator ? thread->operators : thread->annotations).push_back({time, timeline.names.Intern(name)});
          }
        });
  }

  Status ReadDevices() {
    const std::string table = "TARGET_INFO_GPU";
    if (!fault_ || !std::ranges::all_of(
                       Words{"id", "name", "totalMemory", "smCount", "computeMajor"},
                       [&](std::string_view column) { return database_.HasColumn(table, std::string(column)); })) {
      return {};
    }
    const auto positive = [](std::int64_t n) {
      return n > 0 && n < INT32_MAX ? std::optional(static_cast<int>(n)) : std::nullopt;
    };
    fault_ =
        database_.Query("SELECT id, name, totalMemory, smCount, computeMajor FROM " + table, [&](const SqlRow& row) {
          devices_[static_cast<int>(row.Integer(0))] = {RepairUtf8(row.Text(1)), static_cast<double>(row.Integer(2)),
                                                        positive(row.Integer(3)), positive(row.Integer(4))};
        });
    return {};
  }

  Database database_;
  std::string name_;
  Notes& notes_;
  Status fault_;  // Of a table that could be read only in part.
  std::unordered_map<std::int64_t, std::string> strings_;
  std::map<std::int64_t, Timeline> processes_;
  std::unordered_map<std::int64_t, HostThread*> threads_;
  std::map<int, DeviceInfo> devices_;
};

}  // namespace

Status ReadNsight(const std::string& path, const std::string& name, Notes& notes, const TimelineSink& sink) {
  return NsightReader(UNIDLE_TRY(Database::OpenToRead(path, name)), name, notes).Read(sink);
}

}  // namespace unidle::trace
