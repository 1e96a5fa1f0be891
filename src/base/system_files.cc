#include "base/system_files.h"

#include <unistd.h>

#include <filesystem>

#include "base/file.h"
#include "base/text.h"

namespace unidle {

std::string CaBundle() {
  if (std::string chosen = Environment("SSL_CERT_FILE"); !chosen.empty()) {
    return chosen;
  }
  // Debian and Arch, Red Hat before and after release 10, SUSE, Alpine.
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) {
      return path;
    }
  }
  return "";
}

std::string FindProgram(const std::string& name, const std::string& further_folders) {
  const std::string folders = Environment("PATH") + ":" + further_folders;
  for (const std::string_view folder : Split(folders, ':')) {
    const std::filesystem::path path = std::filesystem::path(folder) / name;
    std::error_code ignored;
    if (!folder.empty() && access(path.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(path, ignored)) {
      return path;
    }
  }
  return "";
}

}  // namespace unidle
