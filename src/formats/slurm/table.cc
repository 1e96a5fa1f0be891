#include "formats/slurm/table.h"

#include <algorithm>

#include "base/csv.h"
#include "base/input_limits.h"
#include "formats/slurm/row_repair.h"

namespace unidle::slurm {
namespace {

constexpr int kMostLinesPerRow = 200;

bool IsNameCharacter(char c) { return IsLetter(c) || IsDigit(c) || c == '_'; }

void SplitAt(std::string_view text, std::string_view delimiter, Row& pieces) {
  pieces.clear();
  while (true) {
    const std::size_t at = delimiter.size() == 1 ? text.find(delimiter[0]) : text.find(delimiter);
    pieces.push_back(text.substr(0, at));
    if (at == std::string_view::npos) {
      return;
    }
    text.remove_prefix(at + delimiter.size());
  }
}

bool IsRule(std::string_view line) {
  return line.starts_with('-') && line.find_first_not_of("- ") == std::string_view::npos;
}

std::size_t OffsetIn(std::string_view line, std::string_view part) {
  return static_cast<std::size_t>(part.data() - line.data());
}

class RowReader {
 public:
  RowReader(Input& input, const Header& header)
      : input_(input),
        header_(header),
        repair_(header),
        headings_(SplitWords(header.line)),
        closing_delimiter_(!header.delimiter.empty() && Trim(header.line).ends_with(header.delimiter)) {}

  // Whether the line holds no record: the header again, the rule under it, a comment or nothing.
  bool Absorb(std::string_view line) {
    if (!line.empty() && IsDigit(line[0])) {
      return false;
    }
    if (IsRule(line)) {
      rule_ = line;
      return true;
    }
    return line.starts_with('#') || line == header_.line || std::ranges::none_of(line, IsNameCharacter);
  }

  // Nothing, with no fault, for the rest of the previous row's last value.
  Parsed<const Row*> Read(std::string_view line) {
    if (!header_.delimiter.empty()) {
      return ReadDelimited(line);
    }
    if (!rule_.empty()) {
      CutAtRule(line);
    } else if (row_ = SplitWords(line); row_.size() != headings_.size()) {
      if (row_.size() * 2 < headings_.size()) {
        return Unreadable("the row has too few fields");
      }
      AlignUnderHeadings(line);
    }
    return &row_;
  }

 private:
  // sacct pads by bytes, so the rule's offsets hold for names in any script.
  void CutAtRule(std::string_view line) {
    row_.clear();
    for (const std::string_view dashes : SplitWords(rule_)) {
      row_.push_back(Trim(line.substr(std::min(OffsetIn(rule_, dashes), line.size()), dashes.size())));
    }
    row_.resize(header_.names.size(), "");
  }

  // Some value is empty or has spaces: each word goes to the last heading that starts before the word ends.
  void AlignUnderHeadings(std::string_view line) {
    const Row words = std::exchange(row_, Row(headings_.size(), ""));
    std::size_t column = 0;
    for (const std::string_view word : words) {
      const std::size_t end = OffsetIn(line, word) + word.size();
      while (column + 1 < headings_.size() && OffsetIn(header_.line, headings_[column + 1]) < end) {
        ++column;
      }
      row_[column] = row_[column].empty() ? word : std::string_view(row_[column].begin(), word.end());
    }
  }

  void SplitRow(std::string_view text, Row& row) const {
    SplitAt(text, header_.delimiter, row);
    const bool one_over = row.size() == header_.names.size() + 1 && !repair_.EndsInFreeText() && text.contains(" |");
    if ((closing_delimiter_ || one_over) && row.size() > header_.names.size() && Trim(row.back()).empty()) {
      row.pop_back();
    }
  }

  // A table that passed through a spreadsheet has its values quoted.
  bool SplitQuoted(std::string_view line) {
    const bool quoted = std::ranges::any_of(row_, [](std::string_view piece) { return piece.starts_with('"'); });
    if (!quoted || header_.delimiter.size() != 1 || !SplitCsv(line, header_.delimiter[0], cells_)) {
      return false;
    }
    if (cells_.size() != header_.names.size() + (closing_delimiter_ ? 1 : 0)) {
      return false;
    }
    row_.assign(cells_.begin(), cells_.end());
    return true;
  }

  Parsed<const Row*> ReadDelimited(std::string_view line) {
    SplitRow(line, row_);
    if (SplitQuoted(line)) {
      return &row_;
    }
    if (row_.size() == header_.names.size()) {
      for (std::string_view& value : row_) {
        value = Trim(value);
      }
      return &row_;
    }
    if (repair_.Fit(row_)) {
      return &row_;
    }
    const bool too_few = row_.size() < header_.names.size();
    if (row_.size() <= 2 && too_few && repair_.EndsInFreeText() && !IsDigit(line[0])) {
      return nullptr;
    }
    if (repair_.MayContinue(row_) && JoinLines(line)) {
      return &row_;
    }
    return Unreadable(too_few ? "the row has too few fields" : "the row has more fields than the header");
  }

  // Adds lines until the row fits. A line that is a whole row itself is never swallowed.
  bool JoinLines(std::string_view first) {
    joined_ = first;
    Row alone;
    for (int count = 1; count < kMostLinesPerRow && joined_.size() < limits::kLineBytes; ++count) {
      const auto line = input_.NextLine();
      if (!line) {
        return false;
      }
      SplitRow(*line, alone);
      if (repair_.Fit(alone)) {
        input_.UnreadLine();
        return false;
      }
      (joined_ += '\n') += *line;
      SplitRow(joined_, row_);
      if (repair_.Fit(row_)) {
        return true;
      }
    }
    return false;
  }

  Input& input_;
  const Header& header_;
  RowRepair repair_;
  Row headings_;
  bool closing_delimiter_;
  std::string rule_;
  std::string joined_;
  std::vector<std::string> cells_;
  Row row_;
};

}  // namespace

Header Header::Parse(std::string_view line) {
  Header header{.line = std::string(line)};
  const std::string_view text = Trim(line);
  const auto* const name_end =
      std::find_if_not(std::ranges::find_if(text, IsNameCharacter), text.end(), IsNameCharacter);
  for (const char c : std::string_view(name_end, std::find_if(name_end, text.end(), IsNameCharacter))) {
    if (c != ' ' && c != '"') {
      header.delimiter += c;
    }
  }
  Row names = SplitWords(line);
  if (!header.delimiter.empty()) {
    SplitAt(text, header.delimiter, names);
  }
  if (!names.empty() && Trim(names.back()).empty()) {
    names.pop_back();
  }
  names.resize(std::min(names.size(), limits::kColumns));
  for (const std::string_view name : names) {
    header.names.push_back(Squash(name));
  }
  return header;
}

std::optional<std::size_t> Header::Find(Words wanted) const {
  for (const std::string_view name : wanted) {
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) {
      return found - names.begin();
    }
  }
  return std::nullopt;
}

Status ReadRows(Input& input, const Header& header, Records& records,
                const std::function<Parsed<void>(const Row&)>& visit) {
  while (!header.supplied && input.NextLine().value_or(header.line) != header.line) {
  }
  RowReader reader(input, header);
  while (const auto line = input.NextLine()) {
    if (reader.Absorb(*line)) {
      continue;
    }
    const std::int64_t first_line = input.line();
    const Parsed<const Row*> row = reader.Read(*line);
    if (!row) {
      records.Skip(row.error(), input, first_line);
    } else if (*row != nullptr) {
      records.Count(visit(**row), input, first_line);
    }
  }
  return input.status();
}

}  // namespace unidle::slurm
