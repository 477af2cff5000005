#pragma once

#include <memory>
#include <string>

#include "reel/sound_source.hpp"

// Images and sound, from files to the tensors that a model takes. Link reel::media.
// A file's format is told by its content. Every error about a file names it.
namespace reel::detail {
struct ImageRecipe;
struct MelRecipe;
class SoundStream;
}  // namespace reel::detail

namespace reel::media {

struct ImageOptions {
  /// A larger image is refused before memory is taken for it.
  Dim max_pixels = 200'000'000;
};

/// A JPEG or PNG as u8 [height, width, 3], in RGB and turned upright by its EXIF orientation.
/// Alpha is dropped. Throws for a damaged or truncated file.
Tensor read_image(const std::string& path, const ImageOptions& options = {}, Where where = {});

/// Resizes, crops, rescales and normalises images as a model expects. Threads may share one.
class ImageProcessor {
 public:
  /// Reads the folder's preprocessor_config.json. Throws for a setting that it would not follow.
  static ImageProcessor load(const std::string& folder, Where where = {});

  /// f32 [3, height, width], from the file as `read_image` reads it.
  Tensor operator()(const std::string& path, Where where = {}) const;
  /// The same from u8 [height, width, 3].
  Tensor operator()(const Tensor& pixels, Where where = {}) const;

 private:
  ImageProcessor() = default;
  const detail::ImageRecipe& recipe() const;

  std::shared_ptr<const detail::ImageRecipe> recipe_;
};

/// Streams a WAV, FLAC, Ogg or MP3 file in constant memory, with its channels averaged and
/// resampled to `rate` samples a second. Full scale is -1 to 1.
class SoundReader {
 public:
  SoundReader(const std::string& path, Dim rate, Where where = {});
  SoundReader(SoundReader&& other) noexcept;
  SoundReader& operator=(SoundReader&& other) noexcept;
  ~SoundReader();

  /// The next `count` samples as f32 [count]: fewer at the end, and then none.
  /// Throws on reaching damage or a sample that is not finite, and so does every later call.
  Tensor read(Dim count, Where where = {});

 private:
  std::unique_ptr<detail::SoundStream> stream_;
};

/// All that a SoundReader would give, as f32 [samples].
Tensor read_sound(const std::string& path, Dim rate, Where where = {});

/// Turns samples into Whisper's log-mel spectrogram. Threads may share one.
class SoundProcessor {
 public:
  /// Reads the folder's preprocessor_config.json. Throws for a setting that it would not follow.
  static SoundProcessor load(const std::string& folder, Where where = {});

  /// The samples a second that the model expects: 16,000 for Whisper.
  Dim rate(Where where = {}) const;
  /// The samples that it takes at once: 480,000.
  Dim window(Where where = {}) const;
  /// The samples from one frame to the next: 160.
  Dim hop(Where where = {}) const;

  /// f32 [mels, window / hop], from at most `window` f32 samples, which are padded with silence.
  Tensor operator()(const Tensor& samples, Where where = {}) const;

  /// A file, which is streamed, or f32 samples at `rate()`, for nn::transcribe.
  SoundSource open(const std::string& path, Where where = {}) const;
  SoundSource open(const Tensor& samples, Where where = {}) const;

 private:
  SoundProcessor() = default;
  const detail::MelRecipe& recipe(Where where) const;

  std::shared_ptr<const detail::MelRecipe> recipe_;
};

}  // namespace reel::media
