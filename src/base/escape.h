#pragma once

#include <string>
#include <string_view>

// Keeps users' text as text in each place that we write it.
namespace unidle {

void AppendUtf8(char32_t code_point, std::string& out);
// Valid UTF-8 passes unchanged; any other byte is read as Windows-1252.
std::string RepairUtf8(std::string_view text);
std::size_t CountCharacters(std::string_view utf8);
// At most `characters` long, ending in "..." where it was cut.
std::string Shorten(std::string_view utf8, std::size_t characters);

// Control characters and direction overrides become '?'.
std::string ForTerminal(std::string_view text);
// A short, printable, quoted value for an error message.
std::string Quoted(std::string_view text);
std::string ForHtml(std::string_view text);
// One shell word, on one line.
std::string ForShell(std::string_view text);
// One word for Bash, on one line, that keeps every byte.
std::string ForBash(std::string_view text);
// A YAML string in double quotes, in ASCII. The text must be UTF-8.
std::string ForYaml(std::string_view text);
// One cell, which no spreadsheet takes for a formula.
std::string ForCsv(std::string_view text);
std::string ForUrl(std::string_view text);
// A JSON string, with its quotes.
std::string ForJson(std::string_view text);
// The value of a metric's label, with its quotes.
std::string ForLabel(std::string_view text);

}  // namespace unidle
