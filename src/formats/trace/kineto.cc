#include <fmt/core.h>

#include "base/escape.h"
#include "base/text.h"
#include "formats/trace/kineto_events.h"
#include "formats/trace/readers.h"
#include "formats/trace/window.h"

namespace unidle::trace {
namespace {

constexpr std::string_view kEventsKey = "\"traceEvents\"";

std::optional<int> Count(std::string_view text, int least) {
  const auto number = ParseInteger(Cut(text, '.').first);
  return number >= least && number < 10'000'000 ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::string Text(std::string_view value) { return value == "null" ? "" : RepairUtf8(Unescaped(value)); }

// The document around the events. Damage there costs at most the field that it is in.
class KinetoReader {
 public:
  KinetoReader(ByteSource text, const std::string& name, Notes& notes)
      : window_(std::move(text), name), notes_(notes), sink_(timeline_) {
    timeline_.file = name;
  }

  Status Read(const TimelineSink& deliver) {
    const char first = UNIDLE_TRY(Next());
    if (first == '[') {
      UNIDLE_TRY(ReadEvents(true));
    } else if (first == '{') {
      UNIDLE_TRY(ReadDocument());
    }
    if (!saw_events_) {
      return UnusableError(window_.name() + (first == '\0' ? ": the file is empty"
                                                           : ": not a PyTorch trace (it has no traceEvents) or an "
                                                             "Nsight Systems SQLite export"));
    }
    sink_.Finish();
    PutInOrder(timeline_, window_.name(), notes_);
    if (timeline_.Extent() == kNoInterval) {
      if (timeline_.truncated || !first_fault_.empty()) {
        return InputError(first_fault_.empty() ? window_.At("the file is cut short before its first event")
                                               : first_fault_);
      }
      return UnusableError(window_.name() + ": the trace holds no PyTorch operators, API calls or GPU work");
    }
    if (timeline_.truncated) {
      WarnOfCut(notes_, fmt::format("{}:{}", window_.name(), window_.Line()));
    }
    deliver(timeline_);
    return {};
  }

 private:
  // Skips white space, and returns the next character; 0 at the end.
  Result<char> Next() {
    while (true) {
      Cursor cursor(window_.text());
      const char next = cursor.Peek();
      window_.ConsumeTo(cursor.position());
      if (!cursor.ran_out() || !UNIDLE_TRY(window_.Extend())) {
        return next;
      }
    }
  }

  void Drop(std::size_t bytes) { window_.ConsumeTo(window_.text().data() + bytes); }

  Status ReadDocument() {
    Drop(1);
    while (!timeline_.truncated) {
      const char next = UNIDLE_TRY(Next());
      if (next == ',') {
        Drop(1);
      } else if (next == '\0' || (next == '}' && saw_events_) || !UNIDLE_TRY(ReadMember())) {
        break;
      }
    }
    const bool closed = UNIDLE_TRY(Next()) == '}';
    Drop(closed ? 1 : 0);
    if (closed && UNIDLE_TRY(Next()) == '{') {
      return InputError(window_.At("a second trace follows the first; give each in a file of its own"));
    }
    // Reading to the end is what checks a gzip file's checksum.
    do {
      Drop(window_.text().size());
    } while (UNIDLE_TRY(window_.Extend()));
    return {};
  }

  // Returns whether there is more to read.
  Result<bool> ReadMember() {
    Cursor cursor(window_.text());
    std::string_view key;
    std::string_view value;
    const bool has_key = cursor.Peek() == '"' && cursor.Value(key) && cursor.Take(':');
    if (has_key && key == "traceEvents" && cursor.Peek() == '[') {
      window_.ConsumeTo(cursor.position());
      UNIDLE_TRY(ReadEvents(false));
      return true;
    }
    // An unclosed bracket can swallow the events, and that must not pass for one long value.
    const bool has_value = has_key && cursor.Value(value);
    const std::size_t events = saw_events_ ? std::string_view::npos : window_.text().find(kEventsKey, 1);
    const bool overran = events < static_cast<std::size_t>(cursor.position() - window_.text().data());
    if (has_value && !overran) {
      Describe(key, value);
      window_.ConsumeTo(cursor.position());
      return true;
    }
    if (events != std::string_view::npos) {
      DescribeDamaged(window_.text().substr(0, events));
      Drop(events);
      return true;
    }
    const Result<bool> more = window_.Extend();
    if (!more && !saw_events_ && more.error().message.contains("limit")) {
      return UnusableError(more.error().message);
    }
    if (more == false && saw_events_) {
      DescribeDamaged(window_.text());
    }
    return more;
  }

  void DescribeDamaged(std::string_view text) {
    Describe("deviceProperties", FindValue(text, "deviceProperties"));
    if (const std::size_t at = text.find("\"distributedInfo\""); at != std::string_view::npos) {
      Describe("distributedInfo", text.substr(at));
    }
  }

  void Describe(std::string_view key, std::string_view value) {
    if (key == "distributedInfo") {
      timeline_.rank = Count(FindValue(value, "rank"), 0);
      timeline_.world_size = Count(FindValue(value, "world_size"), 1);
      timeline_.backend = Text(FindValue(value, "backend"));
    } else if (!value.empty() && (key == "deviceProperties" || key == "computeProperties")) {
      Cursor cursor(value);
      cursor.Array([&] {
        std::string_view device;
        const bool read = cursor.Value(device);
        const int id = Count(FindValue(device, "id"), 0).value_or(static_cast<int>(timeline_.devices.size()));
        if (read && id <= UINT8_MAX) {
          timeline_.devices[id] = {Text(FindValue(device, "name")), ParseNumber(FindValue(device, "totalGlobalMem")),
                                   Count(FindValue(device, "numSms"), 1), Count(FindValue(device, "computeMajor"), 1)};
        }
        return read;
      });
    }
  }

  // The format lets a bare array go unclosed.
  Status ReadEvents(bool bare) {
    saw_events_ = true;
    Drop(1);
    while (true) {
      Cursor cursor(window_.text());
      while (cursor.Take(',')) {
      }
      window_.ConsumeTo(cursor.position());
      if (cursor.Take(']')) {
        Drop(1);
        return {};
      }
      if (Event event; ParseEvent(cursor, event)) {
        Use(event);
        window_.ConsumeTo(cursor.position());
      } else if (!Repair() && !UNIDLE_TRY(window_.Extend())) {
        const std::string_view rest = Trim(window_.text());
        if (bare && rest.ends_with(']') && !cursor.ran_out()) {
          Use(SalvageEvent(rest));
        } else {
          timeline_.truncated = !bare || !rest.empty();
        }
        return {};
      }
    }
  }

  // False where the text ends within the event.
  bool Repair() {
    const auto length = DamagedEventLength(window_.text());
    if (!length) {
      return false;
    }
    const Event event = SalvageEvent(window_.text().substr(0, *length));
    if (event.phase.empty()) {
      Fault("not a trace event", window_.text().substr(0, std::min<std::size_t>(*length, 40)));
    } else {
      notes_.Warn("trace_repaired", "some events were not valid JSON and were repaired",
                  std::exchange(repaired_, true) ? "" : fmt::format("{}:{}", window_.name(), window_.Line()));
      Use(event);
    }
    Drop(*length);
    return true;
  }

  void Use(const Event& event) {
    if (const char* cause = sink_.Add(event)) {
      Fault(cause, event.name);
    }
  }

  void Fault(std::string_view cause, std::string_view value) {
    notes_.Skip(cause, window_.name(), window_.Line(), value);
    if (first_fault_.empty()) {
      first_fault_ = window_.At(cause);
    }
  }

  Window window_;
  Notes& notes_;
  Timeline timeline_;
  EventSink sink_;
  std::string first_fault_;
  bool saw_events_ = false;
  bool repaired_ = false;
};

}  // namespace

Status ReadKineto(ByteSource text, const std::string& name, Notes& notes, const TimelineSink& sink) {
  return KinetoReader(std::move(text), name, notes).Read(sink);
}

}  // namespace unidle::trace
