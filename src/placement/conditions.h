#pragma once

#include <cstdint>
#include <vector>

#include "placement/need.h"

namespace unidle::placement {

using Domains = std::vector<std::vector<std::uint32_t>>;  // Sets of nodes, such as racks. Each is sorted.

// What decides a fit beside CPUs, memory and cards: the meaning of Need::terms and Seat::picks. It follows every seat
// that the fleet takes and gives, in trials too.
class Conditions {
 public:
  Conditions() = default;
  Conditions(const Conditions&) = delete;
  Conditions& operator=(const Conditions&) = delete;
  virtual ~Conditions() = default;

  virtual bool Allow(std::uint32_t node, const Need& need) = 0;
  // False only if no seat that is given up could change that.
  virtual bool MightAllow(std::uint32_t node, const Need& need) = 0;
  // As Allow, for a seat that has its picks.
  virtual bool Allow(const Seat& seat) = 0;
  // Fills in the picks of a seat that is allowed.
  virtual void Complete(Seat& seat) = 0;
  virtual void Take(const Seat& seat) = 0;
  virtual void Give(const Seat& seat) = 0;

  // Whether the need likes some nodes better than others. Only those that it dislikes least are then rated.
  virtual bool HasLikes(const Need& need) = 0;
  virtual double Dislike(std::uint32_t node, const Need& need) = 0;
  virtual const Domains& DomainsOf(std::uint32_t level) = 0;
};

}  // namespace unidle::placement
