#include "media_files.hpp"
#include "reel/media.hpp"

namespace cli {

ImageReader image_reader(const std::string& folder) {
  return reel::media::ImageProcessor::load(folder);
}

RecordingOpener recording_opener(const std::string& folder) {
  return [processor = reel::media::SoundProcessor::load(folder)](const std::string& path) {
    return processor.open(path);
  };
}

}  // namespace cli
