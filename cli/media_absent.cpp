#include "media_files.hpp"

namespace cli {
namespace {

[[noreturn]] void refuse_media() {
  throw reel::Error("this reel was built without reel::media, so it reads no images or sound");
}

}  // namespace

ImageReader image_reader(const std::string& /*folder*/) { refuse_media(); }

RecordingOpener recording_opener(const std::string& /*folder*/) { refuse_media(); }

}  // namespace cli
