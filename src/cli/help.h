#pragma once

#include <string>

#include "cli/command.h"

// What --help prints.
namespace unidle::cli {

std::string Overview();
std::string HelpOf(const Subcommand& command);

}  // namespace unidle::cli
