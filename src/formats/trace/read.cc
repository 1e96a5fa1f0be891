#include <algorithm>
#include <filesystem>
#include <set>

#include "base/text.h"
#include "formats/trace/readers.h"

namespace unidle::trace {
namespace {

namespace fs = std::filesystem;

// "rank3", "rank-3" or "rank_3" in the file's own name.
std::optional<int> RankInName(const std::string& path) {
  const std::string name = Lower(fs::path(path).filename().string());
  for (std::size_t at = name.find("rank"); at != std::string::npos; at = name.find("rank", at + 1)) {
    std::string_view rest = std::string_view(name).substr(at + 4);
    rest.remove_prefix(rest.starts_with('-') || rest.starts_with('_') ? 1 : 0);
    if (const auto rank = ParseInteger(rest.substr(0, rest.find_first_not_of("0123456789")));
        rank && *rank < 1'000'000) {
      return static_cast<int>(*rank);
    }
  }
  return std::nullopt;
}

// SQLite needs a file that it can seek in, and opens it by name.
Status ReadPackedNsight(ByteSource source, const std::string& name, Notes& notes, const TimelineSink& sink) {
  const TemporaryFolder folder = UNIDLE_TRY(TemporaryFolder::Create());
  const std::string path = folder.path() / "export.sqlite";
  FileWriter writer = UNIDLE_TRY(FileWriter::Create(path));
  std::vector<char> block(std::size_t{1} << 20U);
  while (true) {
    const auto count = source(block);
    if (!count && count.error().message != kGzipCutShort) {
      return InputError(name + ": " + count.error().message);
    }
    if (count.value_or(0) == 0) {
      break;
    }
    UNIDLE_TRY(writer.Write({block.data(), *count}));
  }
  UNIDLE_TRY(writer.Commit());
  return ReadNsight(path, name, notes, sink);
}

}  // namespace

void PutInOrder(Timeline& timeline, const std::string& name, Notes& notes) {
  for (std::size_t i = timeline.Order(); i > 0; --i) {
    notes.Skip("the event's time is days away from the others'", name, 1, "");
  }
}

void WarnOfCut(Notes& notes, const std::string& place) {
  notes.Warn("trace_truncated", "a trace is cut short and was read up to the cut; events of any time may be missing",
             place);
}

Status ReadTrace(const std::string& path, Notes& notes, const TimelineSink& sink) {
  const std::string name = path == "-" ? "standard input" : path;
  const auto named = [&](const Error& error) {
    return std::unexpected(Error{error.kind, name + ": " + error.message});
  };
  const TimelineSink with_rank = [&](Timeline& timeline) {
    timeline.rank = timeline.rank ? timeline.rank : RankInName(path);
    sink(timeline);
  };
  File file = UNIDLE_TRY(File::Open(path));
  const bool seekable = path != "-" && file.Size() > 0;
  Result<Unpacked> unpacked = Unpack(FileSource(std::move(file)));
  if (!unpacked) {
    return named(unpacked.error());
  }
  if (unpacked->head.starts_with("SQLite format 3")) {
    return seekable && !unpacked->was_gzip ? ReadNsight(path, name, notes, with_rank)
                                           : ReadPackedNsight(std::move(unpacked->source), name, notes, with_rank);
  }
  if (unpacked->head.starts_with("NVIDIA Tegra Profiler Report") || path.ends_with(".nsys-rep") ||
      path.ends_with(".qdrep")) {
    return UnusableError(name + ": Nsight's own format; convert it with: nsys export --type sqlite FILE");
  }
  Result<ByteSource> text = AsText(std::move(unpacked->source));
  return text ? ReadKineto(std::move(*text), name, notes, with_rank) : named(text.error());
}

Result<std::vector<TraceFile>> ListTraceFiles(const std::vector<std::string>& paths) {
  std::vector<TraceFile> files;
  std::set<fs::path> seen;
  for (const std::string& path : paths) {
    std::error_code ignored;
    const bool is_folder = fs::is_directory(path, ignored);
    for (std::string& file : is_folder ? UNIDLE_TRY(ListFolder(path)) : std::vector{path}) {
      const fs::path real = fs::canonical(file, ignored);
      if (real.empty() || seen.insert(real).second) {
        files.push_back({std::move(file), is_folder});
      }
    }
  }
  return files;
}

}  // namespace unidle::trace
