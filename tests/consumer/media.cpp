// Needs reel::media, and through it the libraries for images and sound, but no header of theirs.
#include <reel/media.hpp>
#include <string_view>

namespace {

template <class Call>
bool names_the_file(const Call& call) {
  try {
    call();
  } catch (const reel::Error& error) {
    return std::string_view(error.reason()).find("absent") != std::string_view::npos;
  }
  return false;
}

}  // namespace

int main() {
  const bool passed = names_the_file([] { reel::media::read_image("absent"); }) &&
                      names_the_file([] { reel::media::read_sound("absent", 16000); }) &&
                      names_the_file([] { reel::media::SoundProcessor::load("absent"); });
  return passed ? 0 : 1;
}
