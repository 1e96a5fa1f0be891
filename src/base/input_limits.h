#pragma once

#include <cstddef>
#include <cstdint>

// Bounds on input. docs/inputs.md states them to users.
namespace unidle::limits {

constexpr std::size_t kMib = std::size_t{1} << 20U;
constexpr std::size_t kLineBytes = 4 * kMib;
constexpr std::size_t kDocumentBytes = 256 * kMib;  // One JSON record or one HTTP reply.
constexpr std::size_t kMarkupBytes = 16 * kMib;     // One YAML object or one XML document.
constexpr int kNesting = 64;
constexpr std::size_t kColumns = 4096;
constexpr std::size_t kHostsPerList = 65536;
constexpr std::size_t kNodes = 200'000;
constexpr std::size_t kListedHosts = 1'000'000;  // In all node, partition and reservation records together.
constexpr std::size_t kPlacements = 20'000'000;  // Pairs of a run and one of its nodes.
constexpr std::size_t kDevices = 1'000'000;
constexpr double kGpusPerRecord = 1'000'000;

constexpr std::size_t kTraceEventBytes = 16 * kMib;
constexpr std::size_t kTraceNameBytes = 4096;  // A longer name is cut.
constexpr std::size_t kTraceThreads = 4096;
constexpr std::int64_t kTraceNanos =
    172'800'000'000'000;  // Two days: an event's length, and its distance from the middle.

// Deflate reaches about 1,030 to 1 on one repeated byte; real telemetry stays under 300 to 1.
constexpr std::uint64_t kInflateRatio = 500;
constexpr std::uint64_t kInflateGraceBytes = 64 * kMib;
constexpr std::uint64_t kInflatedBytes = std::uint64_t{1} << 40U;

}  // namespace unidle::limits
