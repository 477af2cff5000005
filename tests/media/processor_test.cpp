#include <cmath>

#include "media/fixtures.hpp"

namespace reel::test {
namespace {

using media::ImageProcessor;
using media::SoundProcessor;

constexpr const char* whisper_start = R"({"feature_extractor_type": "WhisperFeatureExtractor")";

Tensor black_pixels(const Shape& shape) { return zeros(shape, {.dtype = DType::u8}); }

TEST_CASE_METHOD(MediaScratch, "images are processed as in transformers, with every filter") {
  const NamedTensors expected = expected_media();
  const std::vector<std::string> configs = read_lines(media_file("image_configs.jsonl"));
  REQUIRE(std::ssize(configs) == expected.matching("processed/*").size());
  for (std::size_t i = 0; i < configs.size(); ++i) {
    CAPTURE(configs[i]);
    const auto processor = ImageProcessor::load(configured(configs[i]));
    CHECK_CLOSE(processor(expected.at("pixels/" + std::to_string(i))),
                expected.at("processed/" + std::to_string(i)), 1e-6);
  }
}

TEST_CASE_METHOD(MediaScratch, "a config that names no class takes its model's") {
  const Tensor pixels = black_pixels({4, 8, 3});
  configured(R"({"size": 6, "do_center_crop": false})");
  CHECK(ImageProcessor::load(folder)(pixels).shape() == Shape{3, 6, 6});
  std::ofstream(folder + "/config.json") << R"({"model_type": "dinov2"})";
  CHECK(ImageProcessor::load(folder)(pixels).shape() == Shape{3, 6, 12});
  CHECK(ImageProcessor::load(configured("{}"))(pixels).shape() == Shape{3, 224, 224});
  std::ofstream(folder + "/config.json") << R"({"model_type": "swin"})";
  CHECK_REFUSED(ImageProcessor::load(folder), R"(model_type = "swin")");
}

TEST_CASE_METHOD(MediaScratch, "a file, its pixels and a view of them are processed alike") {
  const auto processor = ImageProcessor::load(configured(R"({"size": 5})"));
  const std::string file = media_file("images/turned_6.jpg");
  const Tensor pixels = media::read_image(file);
  CHECK(same_bits(processor(file), processor(pixels)));
  CHECK(same_bits(processor(file), processor(transpose(clone(transpose(pixels, 0, 2)), 0, 2))));
  CHECK(is_the_same_on_threads([&] { return processor(file); }));
}

TEST_CASE_METHOD(MediaScratch, "an image processor refuses by name what it would not follow") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"image_processor_type": "ConvNextImageProcessor"})", "image_processor_type = "},
      {R"({"crop_pct": 0.875})", "crop_pct = 0.875"},
      {R"({"do_pad": true})", "do_pad = true"},
      {R"({"data_format": "channels_last"})", "data_format = "},
      {R"({"resample": 6})", "resample = 6"},
      {R"({"size": {"shortest_edge": 8, "longest_edge": 9}})", "size.longest_edge = 9"},
      {R"({"size": {"height": 8}})", "has no size.width"},
      {R"({"size": 100000})", "size = 100000, which is not from 1 to 8192"},
      {R"({"size": [8, 0]})", "size = [8,0]"},
      {R"({"do_center_crop": true})", "has no crop_size"},
      {R"({"image_mean": [1, 2]})", "image_mean = [1,2]"},
      {R"({"image_std": [1, 0, 1]})", "give no finite values"}};
  for (const auto& row : cases)
    CHECK_REFUSED(ImageProcessor::load(configured(row.first)), row.second);
  CHECK_NOTHROW(ImageProcessor::load(configured(R"({"do_pad": false, "crop_pct": null})")));
}

TEST_CASE_METHOD(MediaScratch, "an image processor refuses pixels that it cannot take") {
  auto processor = ImageProcessor::load(configured(R"({"size": {"shortest_edge": 256}})"));
  CHECK_REFUSED(processor(zeros({2, 2, 3})), "must be u8 [height, width, 3]");
  CHECK_REFUSED(processor(black_pixels({3, 2, 2})), "but are u8 [3, 2, 2]");
  CHECK_REFUSED(processor(black_pixels({0, 2, 3})), "not empty");
  CHECK_REFUSED(processor(black_pixels({1, 5000, 3})), "to 1280000 by 256, and the limit is");
  const ImageProcessor other = std::move(processor);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_REFUSED(processor(black_pixels({2, 2, 3})), "moved from");
}

TEST_CASE_METHOD(MediaScratch, "log-mel features are transformers', at both ends of the window") {
  const NamedTensors expected = expected_media();
  const std::vector<std::string> configs = read_lines(media_file("sound_configs.jsonl"));
  REQUIRE(std::ssize(configs) == expected.matching("first_frames/*").size());
  const Tensor signal = expected.at("signal");
  for (std::size_t i = 0; i < configs.size(); ++i) {
    CAPTURE(configs[i]);
    const auto processor = SoundProcessor::load(configured(configs[i]));
    // The first is mostly padding, and the others fill their window.
    const std::vector<Tensor> repeats(i == 0 ? 1 : processor.window() / signal.numel(), signal);
    const Tensor features = processor(concat(repeats, 0));
    const Dim frames = features.size(1);
    CHECK(frames == processor.window() / processor.hop());
    CHECK_CLOSE(slice(features, 1, 0, 16), expected.at("first_frames/" + std::to_string(i)), 2e-5);
    CHECK_CLOSE(slice(features, 1, frames - 2, frames),
                expected.at("last_frames/" + std::to_string(i)), 2e-5);
  }
}

TEST_CASE_METHOD(MediaScratch, "a sound processor takes up to a window of finite samples") {
  auto processor = SoundProcessor::load(configured(whisper_start + std::string("}")));
  CHECK(processor.rate() == 16000);
  CHECK(processor.window() == 480000);
  CHECK_CLOSE(processor(zeros({0})), full({80, 3000}, -1.5), 1e-6);
  CHECK(is_the_same_on_threads([&] { return processor(linspace(-1, 1, 2000)); }));
  CHECK_REFUSED(processor(zeros({480001})), "must be f32 [at most 480000], but are f32 [480001]");
  CHECK_REFUSED(processor(zeros({2, 5})), "but are f32 [2, 5]");
  CHECK_REFUSED(processor(f64({0})), "but are f64 [1]");
  CHECK_REFUSED(processor(f32({0, NAN})), "sample 1 is not finite");
  CHECK_REFUSED(processor(f32({0, 1e30})), "too large");
  const SoundProcessor other = std::move(processor);
  CHECK_REFUSED(processor.rate(), "moved from");  // NOLINT(bugprone-use-after-move)
}

TEST_CASE_METHOD(MediaScratch, "a sound processor refuses by name what it would not follow") {
  CHECK_REFUSED(SoundProcessor::load(folder), folder + "/preprocessor_config.json");
  CHECK_REFUSED(SoundProcessor::load(configured(R"({"size": 224})")), "no feature_extractor_type");
  CHECK_REFUSED(SoundProcessor::load(configured(R"({"feature_extractor_type": "Wav2Vec2"})")),
                "it supports WhisperFeatureExtractor");
  const std::map<std::string, std::string> settings{
      {"dither", "0.1"},       {"padding_value", "1"}, {"padding_side", R"("left")"},
      {"n_fft", "401"},        {"hop_length", "1"},    {"chunk_length", "100000"},
      {"do_normalize", "true"}};
  for (const auto& row : settings) {
    configured(whisper_start + (", \"" + row.first + "\": " + row.second + "}"));
    CHECK_REFUSED(SoundProcessor::load(folder), row.first + " = " + row.second);
  }
}

}  // namespace
}  // namespace reel::test
