// reel::media, as version 2.0 has it. The argument is the folder of the stored files.
#include <reel/media.hpp>

#include "../../v1/expect.hpp"

int main(int argc, char** argv) {
  namespace media = reel::media;
  using namespace reel::compatibility;
  const std::string files = argc == 2 ? argv[1] : "";

  const auto prepare = media::ImageProcessor::load(files + "/bases/vit");
  const reel::Tensor pixels = media::read_image(files + "/data/photo.jpg", {.max_pixels = 100'000});
  expect(pixels.dtype() == reel::DType::u8 &&
         is_near(prepare(pixels), prepare(files + "/data/photo.jpg")));

  const auto listen = media::SoundProcessor::load(files + "/bases/whisper");
  const std::string recording = files + "/data/sound.mp3";
  const reel::Tensor samples = media::read_sound(recording, listen.rate());
  expect(is_near(media::SoundReader(recording, listen.rate()).read(samples.size(0) + 1), samples));
  expect(is_near(listen.open(recording).read(9), listen.open(samples).read(9)));
  expect_shape(listen(slice(samples, 0, 0, 9)), {6, listen.window() / listen.hop()});
  return failures == 0 ? 0 : 1;
}
