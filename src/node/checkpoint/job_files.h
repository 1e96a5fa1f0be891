#pragma once

#include <filesystem>

#include "node/checkpoint/holdings.h"
#include "node/checkpoint/shelf.h"

// CRIU saves a job's memory, and expects its files to be as they were.
namespace unidle::checkpoint {

// While the job is stopped: notes its files in the manifest, and copies its shared memory into the draft.
Status NoteFiles(const Holdings& holdings, const std::filesystem::path& draft, Manifest& manifest);
// CRIU gives a deleted file that still has another name a third one, in /dev/shm too, where the image has a copy.
void RemoveSpareLinks(const Holdings& holdings);

// Before a restore: puts back what the image carries, and cuts logs back to where they ended. What is cut off is kept
// beside the images. Nothing is changed unless every file can be made to fit.
Status PrepareFiles(const Image& image);

// Changes when a file or folder that the command names does.
std::string InputsOf(const std::vector<std::string>& command);

}  // namespace unidle::checkpoint
