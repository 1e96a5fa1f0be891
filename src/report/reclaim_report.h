#pragma once

#include <span>
#include <string>

#include "model/reclaim.h"

namespace unidle {

std::string TerminalReport(const reclaim::PassReport& pass, bool colour);
std::string TerminalReport(std::span<const reclaim::Entry> journal, bool colour);

std::string JsonReport(const reclaim::PassReport& pass);
std::string JsonReport(std::span<const reclaim::Entry> journal);

}  // namespace unidle
