#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/diagnosis.h"
#include "model/torch_process.h"

// What to change for each finding. With a process from `unidle run`, the changes name its lines and values, and leave
// out what it already does; without one they are general.
namespace unidle::profile {

using Changes = std::vector<CodeChange>;

struct Clues {
  const TorchProcess* process = nullptr;
  std::string site;               // Where a trace places the stall.
  std::optional<int> generation;  // NVIDIA's major compute capability.
  std::optional<double> memory_share;
};

struct Traffic {
  bool through_gloo = false;  // With the tensors on a GPU.
  bool data_parallel = false;
  bool many_small = false;
  bool little_overlap = false;
  bool inference = false;
  std::string largest;  // The name of the collective kernel with the most time.
};

Changes ForLoader(const Clues& clues, bool has_no_workers);
Changes ForCheckpoint(const Clues& clues);
// Only for where storage is known to be what the job waits for.
CodeChange StageTheData();
CodeChange DrainTheSaves();
CodeChange AskForHostMemory();
Changes ForCopies(const Clues& clues, bool pageable, bool to_host);
Changes ForCommunication(const Clues& clues, const Traffic& traffic);
Changes ForLaunches(const Clues& clues);
Changes ForSynchronization(const Clues& clues, bool whole_device);
Changes ForHostCode(const Clues& clues);
Changes ForAllocator();
Changes ForFp32(const Clues& clues);
Changes ForFp64(const Clues& clues);
Changes ForSmallBatch(const Clues& clues);
Changes ForMemory(const Clues& clues);
Changes ForUnusedGpus(const Clues& clues, std::size_t used, std::size_t visible);

// The line of unidle that applies the finding's first change, or tries it. Empty where that takes only a second run.
std::string CommandFor(const Diagnosis& finding);
// That second run.
inline constexpr const char* kMeasureAgain =
    "unidle run --report after.json -- COMMAND && unidle profile --compare BEFORE after.json";

// "train.py:41: " and the text, or the text alone.
CodeChange At(const std::string& site, const std::string& text);

}  // namespace unidle::profile
