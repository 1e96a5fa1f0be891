#pragma once

#include <string>

#include "replay/packing.h"

namespace unidle {

std::string TerminalReport(const replay::Packing& packing, bool colour);
std::string JsonReport(const replay::Packing& packing);
std::string HtmlReport(const replay::Packing& packing);
// A row for each pod that the first policy placed.
std::string PlacementsCsv(const replay::Packing& packing);

}  // namespace unidle
