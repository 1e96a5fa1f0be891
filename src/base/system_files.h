#pragma once

#include <string>

// What each Linux keeps in a place of its own, so that a binary that was built on one works on another.
namespace unidle {

// The authorities that this machine trusts: $SSL_CERT_FILE, or else its bundle. Empty if there is none.
std::string CaBundle();
// The first of that name on PATH; empty if there is none.
std::string FindProgram(const std::string& name, const std::string& further_folders = "");

}  // namespace unidle
