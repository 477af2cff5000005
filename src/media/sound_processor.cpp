// Whisper's log-mel spectrogram: a short-time Fourier transform under a Hann window, its power
// summed into triangular bands on Slaney's mel scale, and the logarithm of those.
#include <kissfft/kiss_fftr.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/require.hpp"
#include "media/preprocessor_config.hpp"
#include "media/sound_decoder.hpp"
#include "reel/media.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"

namespace reel {
namespace detail {

struct MelRecipe {
  /// The weights of the transform's bins from `first` on.
  struct Band {
    Dim first = 0;
    std::vector<float> weights;
  };

  Dim rate = 0;
  Dim window = 0;
  Dim hop = 0;
  /// The Hann window, as long as a frame.
  std::vector<float> taper;
  std::vector<Band> bands;
};

namespace {

/// Whisper's bands end here at any rate.
constexpr double highest_mel_hertz = 8000;
constexpr float least_power = 1e-10F;
/// In powers of ten, how far below the loudest value the floor lies.
constexpr float dynamic_range = 8;

// Slaney's scale is linear up to 1,000 Hz, which is 15 mels. Then each 27 mels are a factor of 6.4.
double hertz_of_mels(double mels) {
  return mels < 15 ? mels * 1000 / 15 : 1000 * std::pow(6.4, (mels - 15) / 27);
}

std::vector<MelRecipe::Band> mel_bands(Dim count, Dim frame, Dim rate) {
  const double highest_mels = 15 + 27 * std::log(highest_mel_hertz / 1000) / std::log(6.4);
  const auto corner = [&](Dim i) { return hertz_of_mels(highest_mels * i / (count + 1)); };
  std::vector<MelRecipe::Band> bands(count);
  for (Dim i = 0; i < count; ++i) {
    const double low = corner(i);
    const double peak = corner(i + 1);
    const double high = corner(i + 2);
    for (Dim bin = 0; bin <= frame / 2; ++bin) {
      const double hertz = static_cast<double>(bin * rate) / frame;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (bands[i].weights.empty()) bands[i].first = bin;
      // Each triangle has an area of 1.
      bands[i].weights.push_back(height * 2 / (high - low));
    }
  }
  return bands;
}

MelRecipe mel_recipe_of(const Settings& config) {
  config.require_keys({"feature_extractor_type"});
  if (config.text("feature_extractor_type") != "WhisperFeatureExtractor") {
    config.unsupported("feature_extractor_type", "WhisperFeatureExtractor for sound");
  }
  // The last three follow from the others, and transformers too computes them again.
  expect_only(config, {"chunk_length", "feature_size", "hop_length", "n_fft", "padding_side",
                       "sampling_rate", "mel_filters", "n_samples", "nb_max_frames"});
  config.expect_supported(config.text("padding_side", "right") == "right", "padding_side");

  constexpr Dim longest_window = 10'000'000;
  constexpr Dim most_frames = 60'000;
  MelRecipe recipe;
  recipe.rate = size_within(config, "sampling_rate", 16000, lowest_sound_rate, highest_sound_rate);
  recipe.window =
      recipe.rate * size_within(config, "chunk_length", 30, 1, longest_window / recipe.rate);
  recipe.hop = size_within(config, "hop_length", 160,
                           (recipe.window + most_frames - 1) / most_frames, recipe.window);
  const Dim frame = size_within(config, "n_fft", 400, 16, std::min<Dim>(recipe.window, 4096));
  if (kiss_fftr_next_fast_size_real(frame) != frame) {
    config.unsupported("n_fft", "even numbers with no prime factor above 5");
  }
  for (Dim i = 0; i < frame; ++i) {
    recipe.taper.push_back(0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / frame));
  }
  recipe.bands = mel_bands(size_within(config, "feature_size", 80, 1, 512), frame, recipe.rate);
  return recipe;
}

/// The samples padded with silence to `window`, between `margin` more that mirror each end.
std::vector<float> padded_samples(const std::vector<float>& samples, Dim window, Dim margin) {
  std::vector<float> padded(window + 2 * margin);
  float* const first = padded.data() + margin;
  float* const last = first + window - 1;
  std::copy(samples.begin(), samples.end(), first);
  for (Dim i = 1; i <= margin; ++i) {
    first[-i] = first[i];
    last[i] = last[-i];
  }
  return padded;
}

struct FreeFft {
  void operator()(kiss_fftr_cfg plan) const { kiss_fftr_free(plan); }
};

/// log10 of each band's power, as [bands, frames]. The frame centred on the window's end is left
/// out.
std::vector<float> log_band_powers(const std::vector<float>& samples, const MelRecipe& recipe) {
  const Dim length = std::ssize(recipe.taper);
  const Dim frames = recipe.window / recipe.hop;
  const std::vector<float> padded = padded_samples(samples, recipe.window, length / 2);
  // A plan has scratch memory, so threads cannot share one.
  const std::unique_ptr<kiss_fftr_state, FreeFft> plan(
      kiss_fftr_alloc(length, 0, nullptr, nullptr));
  if (plan == nullptr) throw std::bad_alloc();
  std::vector<float> frame(length);
  std::vector<kiss_fft_cpx> spectrum(length / 2 + 1);

  std::vector<float> logs(recipe.bands.size() * frames, std::log10(least_power));
  // The frames after these hold only padding.
  const Dim sounding = std::min(frames, (std::ssize(samples) + length) / recipe.hop + 1);
  for (Dim t = 0; t < sounding; ++t) {
    for (Dim i = 0; i < length; ++i) frame[i] = padded[t * recipe.hop + i] * recipe.taper[i];
    kiss_fftr(plan.get(), frame.data(), spectrum.data());
    for (std::size_t band = 0; band < recipe.bands.size(); ++band) {
      const kiss_fft_cpx* bin = &spectrum[recipe.bands[band].first];
      float power = 0;
      for (const float weight : recipe.bands[band].weights) {
        power += weight * (bin->r * bin->r + bin->i * bin->i);
        ++bin;
      }
      require(std::isfinite(power), "the samples are too large; full scale is -1 to 1");
      logs[band * frames + t] = std::log10(std::max(power, least_power));
    }
  }
  return logs;
}

}  // namespace
}  // namespace detail

namespace media {

SoundProcessor SoundProcessor::load(const std::string& folder, Where where) {
  const Frame frame("SoundProcessor::load", where);
  SoundProcessor processor;
  processor.recipe_ = std::make_shared<const detail::MelRecipe>(
      detail::mel_recipe_of(detail::read_preprocessor_config(folder)));
  return processor;
}

const detail::MelRecipe& SoundProcessor::recipe(Where where) const {
  const Frame frame("SoundProcessor", where);
  detail::require(recipe_ != nullptr, "this processor has been moved from");
  return *recipe_;
}

Dim SoundProcessor::rate(Where where) const { return recipe(where).rate; }
Dim SoundProcessor::window(Where where) const { return recipe(where).window; }
Dim SoundProcessor::hop(Where where) const { return recipe(where).hop; }

Tensor SoundProcessor::operator()(const Tensor& samples, Where where) const {
  const Frame frame("SoundProcessor", where);
  detail::require(
      samples.dtype() == DType::f32 && samples.rank() == 1 && samples.numel() <= window(),
      "samples must be f32 [at most {}], but are {} {}", window(), samples.dtype(),
      samples.shape());
  const std::vector<float> values = samples.to_vector<float>();
  const auto fault = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
  detail::require(fault == values.end(), "sample {} is not finite", fault - values.begin());

  std::vector<float> features = detail::log_band_powers(values, *recipe_);
  const float floor = std::ranges::max(features) - detail::dynamic_range;
  // This brings speech to about -1 to 1.
  for (float& value : features) value = (std::max(value, floor) + 4) / 4;
  return from_values(features, {std::ssize(recipe_->bands), -1});
}

SoundSource SoundProcessor::open(const std::string& path, Where where) const {
  const Frame frame("SoundProcessor::open", where);
  const auto reader = std::make_shared<SoundReader>(path, rate());
  return {rate(), window(), [reader](Dim count) { return reader->read(count); }, *this};
}

SoundSource SoundProcessor::open(const Tensor& samples, Where where) const {
  const Frame frame("SoundProcessor::open", where);
  detail::require(samples.dtype() == DType::f32 && samples.rank() == 1,
                  "samples must be f32 [count], but are {} {}", samples.dtype(), samples.shape());
  const auto read = [samples, done = Dim{0}](Dim count) mutable {
    const Dim first = done;
    done += std::clamp<Dim>(count, 0, samples.size(0) - done);
    return slice(samples, 0, first, done);
  };
  return {rate(), window(), read, *this};
}

}  // namespace media
}  // namespace reel
