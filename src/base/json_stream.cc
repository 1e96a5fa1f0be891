#include "base/json_stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/input_limits.h"

namespace unidle {
namespace {

constexpr std::size_t kLongestListName = 64;
constexpr std::array<bool, 256> kIsMark = [] {
  std::array<bool, 256> marks{};
  for (const char c : std::string_view("\"\\\n{}[]")) {
    marks.at(static_cast<unsigned char>(c)) = true;
  }
  return marks;
}();

class Splitter {
 public:
  Splitter(Input& input, Words lists, const std::function<Status(const JsonPiece&)>& visit)
      : input_(input), lists_(lists), visit_(visit) {}

  Status Run() {
    for (std::string_view block = input_.NextBlock(); !block.empty(); block = input_.NextBlock()) {
      while (!block.empty()) {
        block.remove_prefix(TakePlainRun(block));
        if (!block.empty()) {
          UNIDLE_TRY(Take(block[0]));
          block.remove_prefix(1);
        }
      }
      if (item_.size() + outer_.size() > limits::kDocumentBytes) {
        return Fail("one record is over the limit of 256 MiB");
      }
      // A record that is this large is given room up to the limit, to spare copying it again and again.
      if (std::string& text = InItem() ? item_ : outer_; text.size() > limits::kDocumentBytes / 8) {
        text.reserve(limits::kDocumentBytes + limits::kLineBytes);
      }
    }
    UNIDLE_TRY(input_.status());
    if (depth_ > 0 && whole_lines_ > 0 && list_depth_ == 0) {
      return EndOuter();  // The cut last line of JSON Lines.
    }
    return depth_ == 0 ? Status() : Fail("the JSON is cut short");
  }

 private:
  [[nodiscard]] Status Fail(std::string_view cause) const { return InputError(input_.At(line_, cause)); }
  [[nodiscard]] bool InItem() const { return list_depth_ > 0 && depth_ > list_depth_; }

  // Copies, in one go, the bytes that can open or close nothing but a string. Elsewhere than in an item, the start of
  // a line is left to Take, as are those between items and between values.
  std::size_t TakePlainRun(std::string_view block) {
    const bool in_item = InItem();
    if (escaped_ || (!in_item && (after_break_ || depth_ == 0 || list_depth_ > 0))) {
      return 0;
    }
    std::string& text = in_item ? item_ : outer_;
    bool in_string = in_string_;
    std::size_t length = 0;
    for (; length < block.size(); ++length) {
      const char c = block[length];
      if (!kIsMark[static_cast<unsigned char>(c)]) {
        continue;
      }
      if (c == '"') {
        in_string = !in_string;
        key_begin_ = in_string && !in_item ? text.size() + length + 1 : key_begin_;
      } else if (!in_string || c == '\\' || c == '\n') {
        break;
      }
    }
    in_string_ = in_string;
    text += block.substr(0, length);
    return length;
  }

  Status Take(char c) {
    const bool line_start = std::exchange(after_break_, c == '\n');
    line_ += c == '\n' ? 1 : 0;
    // In JSON Lines a damaged row ends with its line, and must not swallow the rows after it.
    const bool new_row = c == '{' && line_ == outer_line_ + 1 && !outer_.ends_with("[\n");
    if (depth_ > 0 && list_depth_ == 0 && line_start && (new_row || (in_string_ && line_ == outer_line_ + 1))) {
      UNIDLE_TRY(EndOuter());
    }
    if (in_string_) {
      (InItem() ? item_ : outer_) += c;
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
      return {};
    }
    if (depth_ == 0 && c != '{' && c != '[') {
      return TakeBetweenValues(c);
    }
    if (c == '{' || c == '[') {
      return Open(c);
    }
    if (c == '}' || c == ']') {
      return Close(c);
    }
    if (list_depth_ > 0 && depth_ == list_depth_) {
      return IsSpace(c) || c == ',' ? Status() : Fail("expected an object in this list");
    }
    in_string_ = c == '"';
    if (in_string_ && !InItem()) {
      key_begin_ = outer_.size() + 1;
    }
    (InItem() ? item_ : outer_) += c;
    return {};
  }

  // Stray text between top-level values is handed on as a piece, so that the caller counts it as unreadable.
  Status TakeBetweenValues(char c) {
    if (c == '\n' && !outer_.empty()) {
      return EndOuter();
    }
    if (outer_.empty() && (IsSpace(c) || c == ',')) {
      return {};
    }
    if (outer_.empty()) {
      outer_line_ = line_;
    }
    outer_ += c;
    return {};
  }

  Status Open(char c) {
    if (depth_ == 0 && outer_.empty()) {
      outer_line_ = line_;
    }
    if (c == '{' && list_depth_ == 0 && depth_ > 0 && depth_ <= 3 && Trim(outer_).ends_with('[')) {
      const std::string_view key =
          Cut(std::string_view(outer_).substr(std::min(key_begin_, outer_.size()), kLongestListName), '"').first;
      if (depth_ == 1 || IsOneOf(key, lists_)) {
        list_depth_ = depth_;
        list_ = depth_ == 1 ? "" : key;
      }
    }
    if (list_depth_ > 0 && depth_ == list_depth_) {
      item_line_ = line_;
    }
    if (++depth_ > limits::kNesting) {
      return Fail(fmt::format("nested deeper than the limit of {}", limits::kNesting));
    }
    (InItem() ? item_ : outer_) += c;
    return {};
  }

  Status Close(char c) {
    const bool in_item = InItem();
    (in_item ? item_ : outer_) += c;
    --depth_;
    if (in_item && !InItem()) {
      const Status visited = visit_({list_, item_, item_line_});
      item_.clear();
      return visited;
    }
    if (depth_ < list_depth_) {
      list_depth_ = 0;
    }
    if (depth_ > 0) {
      return {};
    }
    whole_lines_ += line_ == outer_line_ ? 1 : 0;
    return EndOuter();
  }

  Status EndOuter() {
    const Status visited = visit_({{}, outer_, outer_line_});
    outer_.clear();
    depth_ = 0;
    in_string_ = escaped_ = false;
    return visited;
  }

  Input& input_;
  Words lists_;
  const std::function<Status(const JsonPiece&)>& visit_;
  std::string outer_;  // The top-level value so far, less its lists' items.
  std::string item_;
  std::string list_;
  std::size_t key_begin_ = 0;
  std::int64_t line_ = 1;
  std::int64_t outer_line_ = 1;
  std::int64_t item_line_ = 1;
  std::int64_t whole_lines_ = 0;
  int depth_ = 0;
  int list_depth_ = 0;  // 0 outside a list.
  bool in_string_ = false;
  bool escaped_ = false;
  bool after_break_ = false;
};

}  // namespace

Status SplitJson(Input& input, Words lists, const std::function<Status(const JsonPiece&)>& visit) {
  return Splitter(input, lists, visit).Run();
}

}  // namespace unidle
