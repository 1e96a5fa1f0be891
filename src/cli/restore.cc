#include <memory>

#include "cli/command.h"
#include "node/checkpoint/by_hand.h"
#include "node/child.h"

namespace unidle::cli {
namespace {

Status RunCommand(const std::string& folder) {
  if (folder.empty()) {
    return InputError("name a folder of images, as in: unidle restore images");
  }
  node::ExitLike(UNIDLE_TRY(checkpoint::ResumeAndWait(folder)));
}

}  // namespace

Subcommand RestoreCommand() {
  const auto folder = std::make_shared<std::string>();
  return {"restore",
          "Resume a job from its newest whole image, and wait for it",
          "  unidle restore /scratch/images\n"
          "  unidle restore /scratch/images/unidle-image-000003",
          {{"folder", folder.get(), "FOLDER", "Of images, or one image"}},
          [folder] { return RunCommand(*folder); }};
}

}  // namespace unidle::cli
