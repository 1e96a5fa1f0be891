#pragma once

#include <string>

#include "model/checkup.h"

namespace unidle {

std::string TerminalReport(const Checkup& checkup);
std::string JsonReport(const Checkup& checkup);

}  // namespace unidle
