#include "model/python_frame.h"

#include <fmt/core.h>

#include "base/text.h"

namespace unidle {
namespace {

struct Frame {
  std::string_view file;
  std::string_view line;
  std::string_view function;
};

Frame Parse(std::string_view text) {
  const std::size_t close = text.find("): ");
  const std::size_t open = text.rfind('(', close);
  if (close == std::string_view::npos || open == std::string_view::npos) {
    return {};
  }
  return {text.substr(0, open), text.substr(open + 1, close - open - 1), text.substr(close + 3)};
}

// The profiler strips the folders of sys.path, so an installed package is known only by its name.
bool IsLibrary(std::string_view file) {
  return file.empty() || file.starts_with('<') || ContainsAny(file, {"-packages", "/lib/python", "unidle_hook"}) ||
         IsOneOf(Cut(file, '/').first, {"torch",
                                        "torchvision",
                                        "torchaudio",
                                        "numpy",
                                        "PIL",
                                        "triton",
                                        "transformers",
                                        "accelerate",
                                        "deepspeed",
                                        "lightning",
                                        "tqdm",
                                        "multiprocessing",
                                        "pytorch_lightning",
                                        "concurrent",
                                        "asyncio",
                                        "importlib",
                                        "logging",
                                        "collections",
                                        "json",
                                        "re",
                                        "threading.py",
                                        "contextlib.py",
                                        "queue.py",
                                        "selectors.py",
                                        "typing.py",
                                        "functools.py",
                                        "runpy.py",
                                        "abc.py",
                                        "enum.py",
                                        "os.py",
                                        "copy.py",
                                        "inspect.py",
                                        "random.py",
                                        "weakref.py",
                                        "_collections_abc.py"});
}

}  // namespace

FrameRole RoleOfFrame(std::string_view frame) {
  const auto [file, line, function] = Parse(frame);
  if (file.ends_with("utils/data/dataloader.py") && IsOneOf(function, {"__next__", "__iter__"})) {
    return FrameRole::kLoader;
  }
  if (IsOneOf(function, {"save_checkpoint", "_save_checkpoint", "save_pretrained"}) ||
      (function == "save" && ContainsAny(file, {"torch/serialization.py", "checkpoint/state_dict_saver.py"})) ||
      (function == "save_file" && file.contains("safetensors"))) {
    return FrameRole::kSave;
  }
  if (function == "_compile" && file.ends_with("_dynamo/convert_frame.py")) {
    return FrameRole::kCompile;
  }
  return IsLibrary(file) ? FrameRole::kLibrary : FrameRole::kUser;
}

std::string SiteOfFrame(std::string_view frame, bool with_function) {
  const auto [file, line, function] = Parse(frame);
  if (file.empty()) {
    return "";
  }
  return with_function ? fmt::format("{}:{} ({})", file, line, function) : fmt::format("{}:{}", file, line);
}

}  // namespace unidle
