#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/error.h"
#include "model/notes.h"
#include "model/timeline.h"

namespace unidle::trace {

// Is given each process of a file in turn, in order, and may change it.
using TimelineSink = std::function<void(Timeline&)>;

// PyTorch JSON or an Nsight Systems SQLite export, gzipped or not. "-" is standard input.
Status ReadTrace(const std::string& path, Notes& notes, const TimelineSink& sink);

Status ReadKineto(ByteSource text, const std::string& name, Notes& notes, const TimelineSink& sink);
Status ReadNsight(const std::string& path, const std::string& name, Notes& notes, const TimelineSink& sink);

void PutInOrder(Timeline& timeline, const std::string& name, Notes& notes);
void WarnOfCut(Notes& notes, const std::string& place);

struct TraceFile {
  std::string path;
  bool from_folder = false;  // Then it need not be a trace.
};

// The files that these paths stand for, each once.
Result<std::vector<TraceFile>> ListTraceFiles(const std::vector<std::string>& paths);

}  // namespace unidle::trace
