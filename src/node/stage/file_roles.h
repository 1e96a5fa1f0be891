#pragma once

#include <cstdint>
#include <string>

#include "base/file.h"
#include "node/stage/entry.h"

// What a job's file is for, and whether it is complete, as far as its name and bytes tell.
namespace unidle::node::stage {

// Any file up to this size may be a marker, whatever its name.
constexpr std::int64_t kSmallBytes = 4096;

enum class Role : std::uint8_t {
  kData,
  kLog,             // Grows for as long as the job runs, and nothing depends on it.
  kMarker,          // Says that other files are complete: _SUCCESS, .metadata.
  kPointer,         // Says which checkpoint to use: latest, or any link.
  kTemporary,       // By a convention that leaves no doubt: model.pt.tmp.
  kMaybeTemporary,  // tmp-checkpoint-500/, but also temp_0.7/.
};

Role RoleOf(const Entry& entry);
// What like files of two checkpoints share: "pt" for 1.pt and 2.pt.tmp, "ckpt" for model.ckpt-500. May be empty.
std::string EndingOf(const std::string& path);
// Whether a marker's text, or a link's target, names the file or a folder above it.
bool Mentions(std::string_view text, const std::string& path);

// One checkpoint is about as large as the last, so one that is clearly smaller may have been cut short.
constexpr bool IsClearlySmaller(std::int64_t bytes, std::int64_t last) { return bytes < last - last / 50; }

enum class Wholeness : std::uint8_t { kUnknown, kWhole, kCutShort };

// Zip archives, which torch.save, NumPy and Keras write, and safetensors say where they end.
Wholeness WholenessOf(const File& file, const Entry& entry);

}  // namespace unidle::node::stage
