#include <unistd.h>

#include "base/file.h"
#include "base/system_files.h"
#include "base/time_zone.h"
#include "node/checkpoint/criu.h"
#include "node/doctor/doctor.h"

namespace unidle::doctor {
namespace {

Exam OfFile(const char* id, const std::string& path, const std::string& absence, const char* fix) {
  return access(path.c_str(), R_OK) == 0 ? Exam{id, Health::kOk, path} : Exam{id, Health::kMissing, absence, fix};
}

}  // namespace

void ExamineTools(Checkup& checkup) {
  if (const Result<checkpoint::Criu> criu = checkpoint::Criu::Find()) {
    checkup.push_back({"criu", Health::kOk, "CRIU " + criu->version() + " works on this kernel"});
    const std::string chosen = Environment("UNIDLE_CUDA_CHECKPOINT");
    checkup.push_back(OfFile("cuda_checkpoint", chosen.empty() ? FindProgram("cuda-checkpoint") : chosen,
                             "it is not on PATH",
                             "--criu needs it to save a GPU's state: github.com/NVIDIA/cuda-checkpoint"));
  } else {
    checkup.push_back({"criu", Health::kMissing, criu.error().message,
                       "Only --criu, checkpoint and restore need it. Once criu.org's 4.1 or later is installed, as "
                       "root: unidle checkpoint --check"});
  }
  checkup.push_back(OfFile("rclone", FindProgram("rclone"), "it is not on PATH",
                           "stage needs it for object stores; conda-forge has it too: apt install rclone"));
  checkup.push_back(OfFile("certificates", CaBundle(), "no bundle of authorities was found",
                           "https addresses need one; set SSL_CERT_FILE, or: apt install ca-certificates"));
  checkup.push_back(OfFile("time_zones", ZoneFolder(), "there is no " + ZoneFolder(),
                           "--timezone needs it; set TZDIR, or: apt install tzdata"));
}

}  // namespace unidle::doctor
