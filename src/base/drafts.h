#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>

// Drafts are the files and folders that are removed if SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE or SIGXCPU ends the
// process: that of each FileWriter, and each TemporaryFolder, even once released.
//
// A signal is caught only while there is a draft, and only if it would have ended the process, which it still does.
// A forked child starts with no drafts.
namespace unidle {

// `make` creates `path`, and may fill in its letters. No signal comes between that and its becoming a draft. `make`
// must not allocate. Returns the path, or nothing if `make` returned false, with errno as that left it.
std::string MakeDraft(std::string path, const std::function<bool(char* path)>& make);
// Call once it has been renamed or removed.
void ForgetDraft(const std::string& path);

// The name under which a process writes `path`. A later attempt is for when a killed process left that behind.
std::string DraftName(const std::filesystem::path& path, pid_t writer, int attempt = 0);

}  // namespace unidle
