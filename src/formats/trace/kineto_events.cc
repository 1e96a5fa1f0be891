#include "formats/trace/kineto_events.h"

#include <algorithm>

#include "base/input_limits.h"
#include "base/text.h"
#include "model/python_frame.h"

namespace unidle::trace {
namespace {

// The low 32 bits are enough: they repeat only after four billion calls.
std::uint32_t Correlation(std::string_view text) {
  std::uint32_t id = 0;
  for (const char c : text) {
    if (!IsDigit(c)) {
      return c == '.' ? id + 1 : 0;
    }
    id = id * 10 + static_cast<std::uint32_t>(c - '0');
  }
  return text.empty() ? 0 : id + 1;
}

float Size(double size) { return size > 0 && size < 1e18 ? static_cast<float>(size) : 0; }

float Blocks(std::string_view grid) {
  double blocks = grid.empty() ? 0 : 1;
  double side = 0;
  bool in_fraction = false;
  for (const char c : grid) {
    if (c == ',' || c == ']') {
      blocks *= std::exchange(side, 0);
    }
    in_fraction = c == '.' || (in_fraction && IsDigit(c));
    side = IsDigit(c) && !in_fraction ? side * 10 + (c - '0') : side;
  }
  return Size(blocks);
}

double ElementBytes(std::string_view type) {
  if (IsOneOf(type, {"Half", "BFloat16", "Short"})) {
    return 2;
  }
  return IsOneOf(type, {"Float", "Int"}) ? 4 : (IsOneOf(type, {"Double", "Long"}) ? 8 : 1);
}

WorkKind KindOfCopy(const Event& event) {
  for (const std::string_view text : {event.name, event.copy_kind}) {
    if (ContainsAny(text, {"HtoD", "HtoA", "HostToDevice"})) {
      return WorkKind::kToDevice;
    }
    if (ContainsAny(text, {"DtoH", "AtoH", "DeviceToHost"})) {
      return WorkKind::kToHost;
    }
  }
  return WorkKind::kOnDevice;
}

void Raise(std::optional<double>& peak, std::string_view text) {
  if (const auto bytes = ParseNumber(text); bytes > peak && bytes >= 0 && bytes < 1e18) {
    peak = bytes;
  }
}

}  // namespace

EventSink::Category EventSink::CategoryOf(const Event& event) {
  const std::string_view name = event.category;
  if (name == "cpu_op" || name == "Operator") {
    return Category::kOperator;
  }
  if (name.ends_with("_runtime") || name.ends_with("_driver") || name == "Runtime") {
    return Category::kCall;
  }
  if (name == "kernel" || name == "Kernel") {
    return Category::kKernel;
  }
  if (name == "python_function") {
    return Category::kFrame;
  }
  if (IsOneOf(name, {"gpu_memcpy", "Memcpy", "memcpy"})) {
    return Category::kCopy;
  }
  if (IsOneOf(name, {"gpu_memset", "Memset", "memset"})) {
    return Category::kMemset;
  }
  if (name == "user_annotation" || name == "overhead") {
    return name == "overhead" ? Category::kOverhead : Category::kAnnotation;
  }
  // The profiler before Kineto had no categories.
  if (name.empty() && IsOneOf(event.process, {"CPU functions", "CUDA functions"})) {
    return event.process == "CPU functions" ? Category::kOperator : Category::kKernel;
  }
  return Category::kOther;
}

Name EventSink::NameOf(std::string_view text) {
  text = text.substr(0, limits::kTraceNameBytes);
  return text.contains('\\') ? timeline_.names.Intern(Unescaped(text)) : timeline_.names.Intern(text);
}

HostThread* EventSink::ThreadOf(const Event& event) {
  if (last_thread_ == nullptr || last_thread_->first.second != event.thread ||
      last_thread_->first.first != event.process) {
    std::pair<std::string, std::string> key(event.process, event.thread);
    auto entry = threads_.find(key);
    if (entry == threads_.end()) {
      if (threads_.size() >= limits::kTraceThreads) {
        return nullptr;
      }
      entry = threads_.emplace(std::move(key), &timeline_.threads.emplace_back()).first;
    }
    last_thread_ = &*entry;
  }
  return last_thread_->second;
}

void EventSink::AddWork(const Event& event, Category category, Interval time) {
  GpuWork work{.time = time, .name = NameOf(event.name), .correlation = Correlation(event.correlation)};
  const auto device = ParseInteger(Cut(event.device.empty() ? event.process : event.device, '.').first);
  work.device = static_cast<std::uint8_t>(std::clamp<std::int64_t>(device.value_or(0), 0, UINT8_MAX));
  if (category != Category::kKernel) {
    work.kind = category == Category::kCopy ? KindOfCopy(event) : WorkKind::kOnDevice;
    work.size = Size(ParseNumber(event.bytes).value_or(0));
  } else if (event.collective.empty()) {
    work.size = Blocks(event.grid);
  } else {
    work.size = Size(ParseNumber(event.elements).value_or(0) * ElementBytes(event.element_type));
    auto group = groups_.find(event.group);
    if (group == groups_.end() && timeline_.groups.size() < UINT16_MAX) {
      group = groups_.emplace(event.group, timeline_.groups.size()).first;
      timeline_.groups.emplace_back(event.group);
    }
    work.group = group == groups_.end() ? 0 : group->second;
  }
  timeline_.work.push_back(work);
}

void EventSink::AddOperator(const Event& event, Interval time, HostThread& thread) {
  const Name name = NameOf(event.name);
  roles_.resize(timeline_.names.size());
  Role& role = roles_[IndexOf(name)];
  if (role == Role::kUnknown) {
    // Until 2022 annotations were written as operators.
    const bool annotation =
        event.name.contains('#') || (event.category != "cpu_op" && !ContainsAny(event.name, {"::", "Backward"}));
    role = annotation ? Role::kAnnotation : (IsMatrixOperator(event.name) ? Role::kMatrix : Role::kPlain);
  }
  (role == Role::kAnnotation ? thread.annotations : thread.operators)
      .push_back({time, name, details_.Add(event, role == Role::kMatrix)});
}

void EventSink::AddMemory(const Event& event) {
  if (!event.allocated.empty() && !event.device_type.starts_with('0')) {
    Raise(timeline_.peak_allocated_bytes, event.allocated);
    Raise(timeline_.peak_reserved_bytes, event.reserved);
  }
}

void EventSink::Finish() {
  details_.Finish();
  // A span that is open when the profiler stops is closed only after it has processed its events.
  for (HostThread& thread : timeline_.threads) {
    for (HostSpans* spans : {&thread.annotations, &thread.operators}) {
      for (HostSpan& span : *spans) {
        span.time.to = recorded_until_ && span.time.Contains(*recorded_until_) ? *recorded_until_ : span.time.to;
      }
    }
  }
}

const char* EventSink::Add(const Event& event) {
  if (event.phase != "X") {
    AddMemory(event);
    return nullptr;
  }
  if (event.category == "Trace" && ParseMicroseconds(event.start) && ParseMicroseconds(event.length) > 0) {
    recorded_until_ =
        std::max(recorded_until_, std::optional(*ParseMicroseconds(event.start) + *ParseMicroseconds(event.length)));
  }
  const Category category = CategoryOf(event);
  timeline_.traced_python |= category == Category::kFrame || !event.call_stack.empty();
  if (category == Category::kOther ||
      (category == Category::kFrame && RoleOfFrame(event.name) == FrameRole::kLibrary)) {
    return nullptr;
  }
  const auto start = ParseMicroseconds(event.start);
  const auto length = ParseMicroseconds(event.length);
  if (!start || !length || *length < 0 || *length > limits::kTraceNanos) {
    return "the event's ts or dur is missing or impossible";
  }
  const Interval time{*start, *start + *length};
  if (category <= Category::kMemset) {
    AddWork(event, category, time);
    return nullptr;
  }
  if (category == Category::kOverhead) {
    timeline_.overhead.push_back({time, NameOf(event.name)});
    return nullptr;
  }
  HostThread* thread = ThreadOf(event);
  if (thread == nullptr) {
    return "the trace has more than the limit of 4,096 threads";
  }
  if (category == Category::kOperator) {
    AddOperator(event, time, *thread);
  } else if (category == Category::kCall) {
    thread->calls.push_back({time, NameOf(event.name), Correlation(event.correlation)});
  } else {
    (category == Category::kFrame ? thread->frames : thread->annotations)
        .push_back({time, NameOf(event.name), details_.Add(event, false)});
  }
  return nullptr;
}

}  // namespace unidle::trace
