// What reel::media reads: an image, a sound, and a processor's config.
#include "targets.hpp"

#ifdef REEL_HAS_MEDIA
#include <algorithm>
#include <cmath>

#include "reel/media.hpp"
#include "reel/reel.hpp"

namespace reel::fuzz {
namespace {

constexpr const char* media_references = REEL_SOURCE_DIR "/tests/reference/media/";

std::vector<Files> each_as_a_seed(const std::string& subfolder) {
  std::vector<Files> seeds;
  for (const auto& file : read_folder(media_references + subfolder)) {
    seeds.push_back({{"file", file.second}});
  }
  return seeds;
}

std::vector<Files> each_line_as_a_config(const std::string& name) {
  std::vector<Files> seeds;
  for (const std::string& line : read_lines(media_references + name)) {
    seeds.push_back({{"preprocessor_config.json", line}});
  }
  return seeds;
}

void insist_all_finite(const Tensor& x) {
  insist(std::ranges::all_of(x.to_vector<float>(), [](float v) { return std::isfinite(v); }),
         "all values are finite");
}

void read_image_file(const std::string& folder) {
  constexpr Dim most = 1'000'000;
  const Tensor pixels = media::read_image(folder + "/file", {.max_pixels = most});
  insist(pixels.numel() > 0 && pixels.numel() <= 3 * most, "an image keeps to its limit");
}

void read_sound_file(const std::string& folder) {
  constexpr Dim count = 20000;
  media::SoundReader reader(folder + "/file", 16000);
  for (int piece = 0; piece < 5; ++piece) {
    const Tensor samples = reader.read(count);
    insist_all_finite(samples);
    if (samples.numel() == count) continue;
    insist(reader.read(count).numel() == 0, "only the last piece is short");
    break;
  }
}

// A config may ask for more than the fuzzer lets one allocation have, so large ones are only read.
void read_image_config(const std::string& folder) {
  const auto processor = media::ImageProcessor::load(folder);
  const std::string config = read_folder(folder)["preprocessor_config.json"];
  const auto is_digit = [](char c, bool /*wanted*/) { return c >= '0' && c <= '9'; };
  if (std::search_n(config.begin(), config.end(), 4, true, is_digit) != config.end()) return;
  insist_all_finite(processor(ones({7, 9, 3}, {.dtype = DType::u8})));
}

void read_sound_config(const std::string& folder) {
  const auto processor = media::SoundProcessor::load(folder);
  if (processor.window() / processor.hop() > 3000) return;
  insist_all_finite(processor(linspace(-1, 1, 1000)));
}

}  // namespace

std::vector<Target> media_targets() {
  using Scratch = const std::string&;
  return {{"picture", [](Scratch) { return each_as_a_seed("images"); }, read_image_file},
          {"sound", [](Scratch) { return each_as_a_seed("sounds"); }, read_sound_file},
          {"picture_config", [](Scratch) { return each_line_as_a_config("image_configs.jsonl"); },
           read_image_config},
          {"sound_config", [](Scratch) { return each_line_as_a_config("sound_configs.jsonl"); },
           read_sound_config}};
}

}  // namespace reel::fuzz
#else
std::vector<reel::fuzz::Target> reel::fuzz::media_targets() { return {}; }
#endif
