#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"

// The messages for a word that is not understood, with the name that was probably meant.
namespace unidle::cli {

std::string NoSuchCommand(std::string_view word, const std::vector<Subcommand>& commands);
std::string NoSuchFlag(std::string_view word, const Subcommand& command, const std::vector<Subcommand>& commands);

}  // namespace unidle::cli
