// reel's side of check_media.py. It saves the file's pixels or samples as RESULT, or with a
// model's FOLDER what its processor makes of them.
//
// media_probe RESULT image|sound FILE [FOLDER]
#include <iostream>

#include "reel/media.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

Tensor probe(const std::string& kind, const char* file, const char* folder) {
  if (kind == "image") {
    return folder != nullptr ? media::ImageProcessor::load(folder)(file) : media::read_image(file);
  }
  if (folder == nullptr) return media::read_sound(file, 16000);
  const auto processor = media::SoundProcessor::load(folder);
  return processor(media::SoundReader(file, processor.rate()).read(processor.window()));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw Error("usage: media_probe RESULT image|sound FILE [FOLDER]");
  save({{"result", probe(argv[2], argv[3], argv[4])}}, argv[1]);
} catch (const Error& error) {
  std::cerr << error.reason() << '\n';
  return 1;
}
