#pragma once

#include "reel/train/media_tasks.hpp"

// How the command reads images and sound. This is in media_read.cpp, or without reel::media in
// media_absent.cpp.
namespace cli {

using RecordingOpener = std::function<reel::SoundSource(const std::string& path)>;

// Each prepares files as the model in `folder` expects them.
reel::train::ImageReader image_reader(const std::string& folder);
RecordingOpener recording_opener(const std::string& folder);

}  // namespace cli
