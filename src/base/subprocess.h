#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/time.h"

namespace unidle {

struct Command {
  std::vector<std::string> arguments;      // The first is looked up on PATH. No shell is involved.
  std::vector<std::string> environment;    // NAME=value entries, on top of ours.
  std::vector<std::string> drop_prefixes;  // Our variables that start with one of these are not passed on.
  Duration timeout = std::chrono::minutes{2};
  std::string input;          // Its standard input.
  bool shares_input = false;  // It has ours instead.
};

// Runs a command to its end and returns its output as a temporary file, positioned at the start.
// A failure quotes the end of what the command wrote to standard error.
Result<File> Capture(const Command& command);
Result<std::string> CaptureText(const Command& command);

// Says why exec failed with this errno, for a program that the user named.
std::string WhyNotStarted(const std::string& program, int error);

// The array that exec takes, ended by null. It points into `strings`.
std::vector<char*> CStrings(std::vector<std::string>& strings);

}  // namespace unidle
