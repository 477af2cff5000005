#pragma once

#include "reel/train/evaluate.hpp"

// How the command reads images and sound. This is in media_read.cpp, or without reel::media in
// media_absent.cpp.
namespace cli {

using ImageReader = decltype(reel::train::MediaOptions::read_image);
using RecordingOpener = decltype(reel::train::MediaOptions::open_sound);

// Each prepares files as the model in `folder` expects them.
ImageReader image_reader(const std::string& folder);
RecordingOpener recording_opener(const std::string& folder);

}  // namespace cli
