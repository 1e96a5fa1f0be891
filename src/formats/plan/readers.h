#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/input.h"
#include "formats/records.h"
#include "model/choice.h"
#include "model/network.h"
#include "model/notes.h"
#include "model/offer.h"
#include "model/price.h"
#include "model/recording.h"

namespace unidle {

// Hugging Face's config.json. An architecture that is not known is an error.
Result<Network> ReadModelConfig(Input& input);

// A SkyPilot or gpuhunt catalog, or the user's own price list. The offers point into `gpus`. Rows with a GPU that is
// not there, or with no price, are counted in `notes`.
Result<std::vector<Offer>> ReadOffers(const std::string& path, std::span<const GpuModel> gpus, Notes& notes);

// The nodes of the user's cluster that are up, by kind.
std::vector<Offer> OffersOf(const Records& records, std::span<const GpuModel> gpus, const PriceList& prices,
                            Notes& notes);

// The user's GPU models, followed by the bundled ones that they do not replace.
Result<std::vector<GpuModel>> ReadGpuTable(const std::string& path);

// What the dry run wrote. It passes between two parts of one build, and is never stored.
Result<Recording> ParseRecording(std::string_view text);

// An option of a plan that `unidle plan` saved, counted from 1.
Result<Choice> ReadChoice(const std::string& path, std::size_t number);

// A report that `unidle run` saved.
Result<MeasuredRun> ReadMeasuredRun(const std::string& path);

}  // namespace unidle
