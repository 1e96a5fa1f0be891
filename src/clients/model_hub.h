#pragma once

#include <string>

#include "base/input.h"

namespace unidle {

// A config.json, the folder that holds one, or a model's name on the Hugging Face hub, with "@revision" if wanted.
// A name is looked up in the hub's local cache and then at $HF_ENDPOINT, with the user's token.
Result<Input> OpenModelConfig(const std::string& source);

}  // namespace unidle
