#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"

namespace unidle::cli {
namespace {

constexpr const char* kOpening = R"(.TH UNIDLE 1 "" unidle "User Commands"
.ad l
.nh
.SH NAME
unidle \- show where a cluster's GPU\-hours go, and win them back
.SH SYNOPSIS
.B unidle
.I command
.RI [ options ]
.SH DESCRIPTION
Results go to standard output, and progress and warnings to standard error.
A setting comes from its flag, then from a variable such as
.BR UNIDLE_PRICE ,
then from
.I unidle.yaml
in the current folder.
Durations read as 90s, 30m, 48h or 7d.
)";

constexpr const char* kClosing = R"(.SH EXIT STATUS
.TP
.B 0
Done.
.TP
.B 1
A server, a command or a disk failed.
.TP
.B 2
Bad usage or input.
.TP
.B 3
A condition of
.B \-\-fail\-if
was met.
.TP
.B 75
The job was stopped part\-way, and can carry on.
Otherwise
.B run
and
.B restore
exit as their job did.
)";

// Hyphens and quotes stay as they must be typed, and no line becomes a request.
std::string ForRoff(std::string_view text) {
  std::string safe = "\\&";
  for (const char c : text) {
    switch (c) {
      case '\\':
        safe += "\\e";
        break;
      case '-':
        safe += "\\-";
        break;
      case '\'':
        safe += "\\(aq";
        break;
      case '~':
        safe += "\\(ti";
        break;
      default:
        safe += c;
    }
  }
  return safe;
}

std::string SectionOf(const Subcommand& command) {
  std::string text = fmt::format(".SS unidle {}\n{}.\n.PP\n.EX\n", command.name, ForRoff(command.summary));
  for (const std::string_view line : Split(command.examples, '\n')) {
    text += ForRoff(line) + "\n";
  }
  text += ".EE\n";
  const std::vector<std::string> groups = GroupsOf(command.options);
  for (const std::string& group : groups) {
    text += groups.size() > 1 ? ".PP\n" + ForRoff(group) + ":\n" : "";
    for (const Option& option : command.options) {
      if (option.group == group) {
        text += fmt::format(".TP\n{}\\fI{}\\fR\n{}\n", option.is_flag() ? "\\fB" + ForRoff(option.name) + "\\fR " : "",
                            ForRoff(option.value_name), ForRoff(option.help));
      }
    }
  }
  return text;
}

Status RunCommand() {
  std::string page = kOpening;
  for (const Audience& audience : Audiences()) {
    std::string heading = audience.title;
    std::ranges::transform(heading, heading.begin(),
                           [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
    page += ".SH " + heading + "\n";
    for (const Subcommand& command : audience.commands) {
      page += SectionOf(command);
    }
  }
  return Print(page + kClosing);
}

}  // namespace

Subcommand ManCommand() {
  return {"man",
          "Print the manual page",
          "  unidle man | man -l -\n"
          "  unidle man > ~/.local/share/man/man1/unidle.1",
          {},
          RunCommand};
}

}  // namespace unidle::cli
