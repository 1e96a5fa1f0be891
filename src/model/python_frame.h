#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Python frames as the PyTorch profiler names them: "train.py(41): main".
namespace unidle {

enum class FrameRole : std::uint8_t { kLibrary, kUser, kLoader, kSave, kCompile };

FrameRole RoleOfFrame(std::string_view frame);
// "train.py:41", or with the function "train.py:41 (main)". Empty for what is not a frame.
std::string SiteOfFrame(std::string_view frame, bool with_function);

}  // namespace unidle
