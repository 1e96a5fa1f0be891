#include "advice/traces.h"

#include "base/parallel.h"
#include "base/text.h"
#include "formats/trace/readers.h"

namespace unidle {

Result<profile::JobProfile> ProfileTraces(const std::vector<std::string>& paths, const profile::StatedWork& work,
                                          std::span<const TorchProcess> processes) {
  // Each thread holds one file's events, so this bounds memory too.
  constexpr std::size_t kThreads = 16;
  struct Outcome {
    Status status;
    Notes notes;
    std::vector<profile::RankProfile> ranks;
  };
  const std::vector<trace::TraceFile> files = UNIDLE_TRY(trace::ListTraceFiles(paths));
  std::vector<Outcome> outcomes(files.size());
  InParallel(files.size(), kThreads, [&](std::size_t i) {
    Outcome& outcome = outcomes[i];
    outcome.status = trace::ReadTrace(files[i].path, outcome.notes, [&](const Timeline& timeline) {
      outcome.ranks.push_back(profile::ProfileRank(timeline, outcome.notes));
    });
  });
  Notes notes;
  std::vector<profile::RankProfile> ranks;
  std::string first_refusal;
  for (std::size_t i = 0; i < files.size(); ++i) {
    Outcome& outcome = outcomes[i];
    if (outcome.status) {
      notes.Merge(outcome.notes);
      std::ranges::move(outcome.ranks, std::back_inserter(ranks));
      continue;
    }
    const Error& error = outcome.status.error();
    if (!files[i].from_folder || error.kind == ErrorKind::kExternal) {
      return std::unexpected(error);
    }
    // One rank that died while writing must not cost the report on hundreds.
    if (error.kind == ErrorKind::kUnusable) {
      notes.Warn("files_ignored", "some files in a folder are not traces; name one on its own to see why",
                 files[i].path);
    } else {
      notes.Warn("traces_unreadable", "some traces in a folder could not be read", error.message);
    }
    if (first_refusal.empty()) {
      first_refusal = " (" + error.message + ")";
    }
  }
  if (ranks.empty()) {
    return InputError(Join(paths, ", ") + ": no trace in this folder" + first_refusal +
                      "; name a saved report by its file");
  }
  profile::JobProfile job = profile::ProfileJob(std::move(ranks), std::move(notes), work, processes);
  job.summary.source = paths.size() == 1 ? paths[0] : paths[0] + " and others";
  return job;
}

}  // namespace unidle
