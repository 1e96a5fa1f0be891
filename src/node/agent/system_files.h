#pragma once

#include <optional>
#include <string>
#include <vector>

// The kernel's and the kubelet's files come and go, so here a failure is only an absence.
namespace unidle::node::agent {

// Up to 16 MiB.
std::optional<std::string> ReadIfThere(const std::string& path);
// Names, in order.
std::vector<std::string> EntriesOf(const std::string& folder);
std::vector<std::string> FoldersOf(const std::string& folder);
bool Exists(const std::string& path);

}  // namespace unidle::node::agent
