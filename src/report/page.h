#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The parts of a self-contained page. Arguments are markup, already escaped, unless they are said to be text.
namespace unidle::page {

// These give nothing for an empty body.
std::string Section(std::string_view title, const std::string& body);
std::string Figure(std::string_view title, std::string_view note, const std::string& chart);
std::string List(const std::vector<std::string>& texts);

std::string Note(std::string_view text);
std::string Key(std::string_view style, std::string_view label);
std::string Tile(std::string_view label, std::string_view value, std::string_view note);
// `value` is what the column sorts by.
std::string Cell(std::optional<double> value, const std::string& markup);
std::string TextCell(std::string_view text);
// A heading that starts with '<' is set to the left.
std::string Table(const std::vector<std::string_view>& headings, const std::string& rows);

struct Heading {
  std::string_view kind;  // These are all text.
  std::string scope;
  std::string headline;
  bool synthetic = false;
};
std::string Document(const Heading& heading, const std::string& body);

}  // namespace unidle::page
