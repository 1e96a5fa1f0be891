#include "placement/probe.h"

#include <utility>

namespace unidle::placement {

Probe::~Probe() {
  for (const Seat& seat : filled_) {
    conditions_->Give(seat);
  }
  for (const Seat* seat : given_) {
    conditions_->Take(*seat);
  }
}

void Probe::Give(const Seat& seat) {
  machine_.Give(seat);
  if (conditions_ != nullptr) {
    conditions_->Give(seat);
    given_.push_back(&seat);
  }
}

void Probe::TakeBack(const Seat& seat) {
  machine_.Take(seat);
  if (conditions_ != nullptr) {
    conditions_->Take(seat);
    std::erase(given_, &seat);
  }
}

void Probe::Fill() {
  Seat seat{.node = node_, .need = need_};
  machine_.ChooseCards(seat);
  machine_.Take(seat);
  if (conditions_ != nullptr) {
    conditions_->Complete(seat);
    conditions_->Take(seat);
    filled_.push_back(std::move(seat));
  }
}

}  // namespace unidle::placement
