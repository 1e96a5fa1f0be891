#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/trace/event.h"
#include "formats/trace/shapes.h"
#include "model/timeline.h"

namespace unidle::trace {

// Sorts the events of every generation of Kineto into a Timeline.
class EventSink {
 public:
  explicit EventSink(Timeline& timeline) : timeline_(timeline), details_(timeline) {}

  // Returns why the event could not be used, or null. One of no interest is passed over.
  const char* Add(const Event& event);
  void Finish();

 private:
  enum class Category : std::uint8_t {
    kOther,
    kKernel,
    kCopy,
    kMemset,
    kCall,
    kOperator,
    kAnnotation,
    kFrame,
    kOverhead
  };
  enum class Role : std::uint8_t { kUnknown, kPlain, kMatrix, kAnnotation };

  static Category CategoryOf(const Event& event);
  Name NameOf(std::string_view text);
  HostThread* ThreadOf(const Event& event);
  void AddWork(const Event& event, Category category, Interval time);
  void AddOperator(const Event& event, Interval time, HostThread& thread);
  void AddMemory(const Event& event);

  Timeline& timeline_;
  DetailTable details_;
  std::optional<Nanos> recorded_until_;
  std::vector<Role> roles_;  // By name.
  std::map<std::pair<std::string, std::string>, HostThread*> threads_;
  const decltype(threads_)::value_type* last_thread_ = nullptr;
  std::map<std::string, std::uint16_t, std::less<>> groups_;
};

}  // namespace unidle::trace
