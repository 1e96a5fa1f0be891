#include <unistd.h>

#include "base/file.h"
#include "base/system_files.h"
#include "node/checkpoint/criu.h"
#include "node/doctor/doctor.h"

namespace unidle::doctor {
namespace {

Exam OfFile(const char* id, const std::string& path, const char* absence, const char* fix) {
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
    checkup.push_back({"criu", Health::kMissing, criu.error().message, "Only --criu, checkpoint and restore need it"});
  }
  checkup.push_back(OfFile("rclone", FindProgram("rclone"), "it is not on PATH",
                           "stage needs it for object stores: apt install rclone, or from conda-forge"));
  checkup.push_back(OfFile("certificates", CaBundle(), "no bundle of authorities was found",
                           "https addresses need one: install ca-certificates, or set SSL_CERT_FILE"));
  checkup.push_back(OfFile("time_zones", "/usr/share/zoneinfo", "there is no /usr/share/zoneinfo",
                           "--timezone needs it: install tzdata"));
}

}  // namespace unidle::doctor
