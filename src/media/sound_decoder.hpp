#pragma once

#include <memory>
#include <vector>

#include "media/media_file.hpp"

namespace reel::detail {

// Samples a second, of a file and of what is asked for.
constexpr Dim lowest_sound_rate = 1000;
constexpr Dim highest_sound_rate = 1'000'000;

/// Samples with their channels interleaved.
struct SoundBlock {
  std::vector<float> samples;
  Dim channels = 1;
};

/// A file's samples at its own rate. The file must outlive it.
class SoundDecoder {
 public:
  SoundDecoder() = default;
  SoundDecoder(const SoundDecoder&) = delete;
  SoundDecoder& operator=(const SoundDecoder&) = delete;
  virtual ~SoundDecoder() = default;

  virtual Dim rate() const = 0;
  /// Replaces the block with the next, of a bounded size. It is empty at the end.
  virtual void decode(SoundBlock& block) = 0;
};

/// For WAV, FLAC and Ogg.
std::unique_ptr<SoundDecoder> sndfile_decoder(const MediaFile& file);
/// For the frames from byte `start` up to `end`.
std::unique_ptr<SoundDecoder> mp3_decoder(const MediaFile& file, Dim start, Dim end);

/// Throws for another format, and for the damage that shows without decoding.
std::unique_ptr<SoundDecoder> open_sound(const MediaFile& file);

}  // namespace reel::detail
