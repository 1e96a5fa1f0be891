#include "formats/read.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/input_limits.h"
#include "base/json_stream.h"
#include "base/text.h"
#include "formats/kubernetes/object_reader.h"
#include "formats/slurm/json_reader.h"
#include "formats/slurm/text_reader.h"
#include "formats/table/table_reader.h"
#include "formats/telemetry/readers.h"

namespace unidle {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kHeadBytes = std::size_t{128} * 1024;
constexpr std::size_t kHeadLines = 60;

class JsonReader {
 public:
  JsonReader(Input& input, Records& records) : input_(input), records_(records) {}

  Status Read() {
    UNIDLE_TRY(SplitJson(input_,
                         {"jobs", "nodes", "sinfo", "reservations", "items", "result", "data", "rows", "records"},
                         [this](const JsonPiece& piece) { return ReadPiece(piece); }));
    return table_.empty() ? Status() : table_.Read(input_, records_);
  }

 private:
  Status ReadPiece(const JsonPiece& piece) {
    const bool closes_list = piece.list.empty() && std::exchange(in_list_, false);
    in_list_ |= !piece.list.empty();
    const Result<Json> value = parser_.Parse(piece.text);
    if (!value) {
      if (closes_list) {
        return InputError(input_.At(piece.line, value.error().message));
      }
      records_.Skip({value.error().message, ""}, input_, piece.line);
      return {};
    }
    if (auto read = slurm::TryJsonEnvelope(*value, input_, records_)) {
      return *read;
    }
    if (auto read = TryPrometheusEnvelope(*value, input_, records_)) {
      return *read;
    }
    auto read = slurm::TryJsonItem(piece.list, *value, records_);
    if (!read) {
      read = TryPrometheusSeries(*value, {}, input_, records_);
    }
    if (!read) {
      read = kubernetes::TryObject(*value, records_);
    }
    if (read && (!*read || !closes_list)) {
      records_.Count(*read, input_, piece.line);
    } else if (!read && value->is_object() && !closes_list) {
      if (records_.sources.back().format.empty()) {
        table_.Add(*value, piece.line);
      } else {
        records_.Skip({"the record is not of the same kind as those before it", ""}, input_, piece.line);
      }
    }
    return table_.IsHopeless(records_) ? table_.Read(input_, records_) : Status();
  }

  Input& input_;
  Records& records_;
  JsonParser parser_;
  JsonTable table_;
  bool in_list_ = false;
};

// The first lines that hold anything, as NextLine will give them.
std::vector<std::string> HeadLines(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty() && lines.size() < kHeadLines) {
    auto [line, rest] = Cut(text, '\n');
    text = rest;
    while (line.ends_with('\r')) {
      line.remove_suffix(1);
    }
    if (!Trim(line).empty()) {
      lines.emplace_back(line);
    }
  }
  return lines;
}

Status Dispatch(Input& input, Records& records) {
  const std::vector<std::string> head = HeadLines(input.Peek(kHeadBytes));
  UNIDLE_TRY(input.status());
  if (head.empty()) {
    return UnusableError(input.name() + ": the file is empty");
  }
  const std::string_view first = Trim(head.front());
  if (first.starts_with('{') || first.starts_with('[')) {
    return JsonReader(input, records).Read();
  }
  for (const auto reader :
       {TrySmiXml, TryDmon, kubernetes::TryYaml, TryExposition, slurm::TryScontrol, TrySmiCsv, slurm::TryTable}) {
    if (auto read = reader(head, input, records)) {
      return *read;
    }
  }
  if (ContainsAny(head.front(), {"cpu=", "gres/gpu"}) && records.options.header.empty()) {
    return UnusableError(
        input.name() +
        ": this looks like sacct output with no header; pass its list of fields as --header JobID,User,...");
  }
  if (auto read = TryDelimitedTable(head, input, records)) {
    return *read;
  }
  if (std::cmp_greater_equal(std::ranges::count_if(first, [](char c) { return c == ',' || c == ';' || c == '\t'; }),
                             limits::kColumns)) {
    return UnusableError(input.At(1, "more than the limit of 4,096 columns"));
  }
  if (input.Peek(limits::kLineBytes + 1).find('\n') > limits::kLineBytes) {
    input.NextLine();
  }
  return input.status();
}

Status ReadFile(const std::string& path, Records& records, Progress& progress) {
  progress.Show("Reading " + path);
  Input input = UNIDLE_TRY(Input::Open(path));
  return ReadInput(input, records);
}

Status ReadFolder(const std::string& folder, Records& records, Progress& progress) {
  const std::vector<std::string> files = UNIDLE_TRY(ListFolder(folder));
  const std::size_t sources_before = records.sources.size();
  std::string first_refusal;
  for (const std::string& file : files) {
    Status read = ReadFile(file, records, progress);
    if (read) {
      continue;
    }
    if (read.error().kind != ErrorKind::kUnusable) {
      return read;
    }
    records.notes.Warn("files_ignored", "some files in a folder hold nothing to audit; name one on its own to see why",
                       file);
    if (first_refusal.empty()) {
      first_refusal = " (" + read.error().message + ")";
    }
  }
  return records.sources.size() > sources_before
             ? Status()
             : InputError(folder + ": no file in this folder can be audited" + first_refusal);
}

}  // namespace

Status ReadInput(Input& input, Records& records) {
  records.sources.push_back({.name = input.name()});
  Status read = Dispatch(input, records);
  const Source& source = records.sources.back();
  if (records.listed_hosts > limits::kListedHosts) {
    read = InputError(input.name() + ": the host lists add up to more than the limit of 1,000,000 names");
  } else if (records.telemetry->devices().size() > limits::kDevices) {
    read = InputError(input.name() + ": the telemetry has more than the limit of 1,000,000 GPUs and instances");
  } else if (read && source.records == 0 && source.skipped > 0) {
    read = InputError(source.first_fault + (source.skipped > 1 ? "; no other record could be read either" : ""));
  } else if (read && source.format.empty()) {
    read = UnusableError(input.name() + ": not a format that unidle reads; see 'unidle audit --how-to-export'");
  }
  if (!read) {
    records.sources.pop_back();
  }
  return read ? records.telemetry->store().status() : read;
}

Status ReadPaths(const std::vector<std::string>& paths, Records& records, Progress& progress) {
  for (const std::string& path : paths) {
    std::error_code ignored;
    UNIDLE_TRY(fs::is_directory(path, ignored) ? ReadFolder(path, records, progress)
                                               : ReadFile(path, records, progress));
  }
  return {};
}

}  // namespace unidle
