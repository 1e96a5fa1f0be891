#include <algorithm>

#include "base/input_limits.h"
#include "base/text.h"
#include "base/yaml.h"
#include "formats/kubernetes/object_reader.h"

namespace unidle::kubernetes {
namespace {

// kubectl writes a list's items at the left margin, so each can be parsed alone and memory stays small.
class YamlReader {
 public:
  YamlReader(Input& input, Records& records) : input_(input), records_(records) {}

  Status Read() {
    bool in_items = false;
    while (const auto line = input_.NextLine()) {
      const bool at_margin = !line->empty() && !IsSpace(line->front()) && line->front() != '#';
      if (at_margin) {
        UNIDLE_TRY(Finish(item_));
      }
      if (line->starts_with("---")) {
        UNIDLE_TRY(Finish(document_));
        continue;
      }
      const bool in_item = at_margin ? in_items && line->starts_with("- ") : !item_.text.empty();
      if (at_margin && !in_item) {
        in_items = Trim(*line) == "items:";
      }
      Part& part = in_item ? item_ : document_;
      if (part.text.empty()) {
        part.line = input_.line();
      }
      (part.text += *line) += '\n';
      if (part.text.size() > limits::kMarkupBytes) {
        return InputError(input_.At(part.line, "one YAML object is over the limit of 16 MiB"));
      }
    }
    UNIDLE_TRY(input_.status());
    UNIDLE_TRY(Finish(item_));
    return Finish(document_);
  }

 private:
  struct Part {
    std::string text;
    std::int64_t line = 0;
  };

  Status Finish(Part& part) {
    if (part.text.empty()) {
      return {};
    }
    const std::string json = UNIDLE_TRY(YamlToJson(std::exchange(part.text, {}), input_.name(), part.line));
    const Json root = UNIDLE_TRY(parser_.Parse(json));
    if (const auto read = TryObject(root.is_array() ? root.At(0) : root, records_);
        read && (!*read || !root["kind"].String().ends_with("List"))) {
      records_.Count(*read, input_, part.line);
    }
    return {};
  }

  Input& input_;
  Records& records_;
  JsonParser parser_;
  Part document_;
  Part item_;
};

}  // namespace

std::optional<Status> TryYaml(const std::vector<std::string>& head, Input& input, Records& records) {
  const auto opens_object = [](const std::string& line) {
    return line.starts_with("apiVersion:") || line.starts_with("kind:") || Trim(line) == "items:";
  };
  return std::ranges::any_of(head, opens_object) ? std::optional(YamlReader(input, records).Read()) : std::nullopt;
}

}  // namespace unidle::kubernetes
