// A decoder's blocks, mixed to one channel and resampled by soxr.
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <limits>
#include <numeric>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "media/sound_decoder.hpp"
#include "reel/media.hpp"
#include "reel/ops/factories.hpp"

namespace reel {
namespace detail {
namespace {

/// soxr sets up shared tables as it makes a resampler.
constinit std::mutex soxr_mutex;
const HeldAcrossFork<soxr_mutex> soxr_mutex_across_fork;

struct DeleteSoxr {
  void operator()(soxr_t resampler) const { soxr_delete(resampler); }
};
using Resampler = std::unique_ptr<soxr, DeleteSoxr>;

Resampler make_resampler(Dim from, Dim to) {
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
  const std::lock_guard lock(soxr_mutex);
  return Resampler(soxr_create(from, to, 1, nullptr, nullptr, &quality, &one_thread));
}

bool is_sound_rate(Dim rate) { return rate >= lowest_sound_rate && rate <= highest_sound_rate; }

}  // namespace

class SoundStream {
 public:
  SoundStream(const std::string& path, Dim rate) : file_(path), decoder_(open_sound(file_)) {
    if (!is_sound_rate(decoder_->rate())) {
      file_.reject(fmt::format("its rate of {} Hz is not from {} to {}", decoder_->rate(),
                               lowest_sound_rate, highest_sound_rate));
    }
    if (decoder_->rate() != rate) {
      resampler_ = make_resampler(decoder_->rate(), rate);
      if (resampler_ == nullptr) throw std::bad_alloc();
    }
    decode_block();
    if (mono_.empty()) file_.reject("it holds no sound");
  }

  Tensor read(Dim count) {
    if (failure_ != nullptr) std::rethrow_exception(failure_);
    try {
      // It grows as it fills, since `count` may be far more than there is.
      std::vector<float> samples;
      while (std::ssize(samples) < count && append(samples, count - std::ssize(samples))) {
      }
      return from_values(samples, {std::ssize(samples)});
    } catch (...) {
      // Samples were lost, so a later call could only go on after a gap.
      failure_ = std::current_exception();
      throw;
    }
  }

 private:
  void decode_block() {
    decoder_->decode(block_);
    mono_.resize(block_.samples.size() / block_.channels);
    used_ = 0;
    const float* frame = block_.samples.data();
    for (float& sample : mono_) {
      sample = std::accumulate(frame, frame + block_.channels, 0.0) / block_.channels;
      if (!std::isfinite(sample)) file_.reject(fmt::format("its sample {} is not finite", mixed_));
      frame += block_.channels;
      ++mixed_;
    }
  }

  /// Appends at most `most` samples, and maybe none. False at the end.
  bool append(std::vector<float>& samples, Dim most) {
    if (!mono_.empty() && used_ == mono_.size()) decode_block();
    // No input tells soxr to give what it still holds.
    const float* input = mono_.empty() ? nullptr : mono_.data() + used_;
    const std::size_t left = mono_.size() - used_;
    if (resampler_ == nullptr) {
      const std::size_t count = std::min<std::size_t>(left, most);
      samples.insert(samples.end(), input, input + count);
      used_ += count;
      return count > 0;
    }
    resampled_.resize(std::min<Dim>(most, 16384));
    std::size_t taken = 0;
    std::size_t made = 0;
    if (const char* error = soxr_process(resampler_.get(), input, left, &taken, resampled_.data(),
                                         resampled_.size(), &made)) {
      file_.reject(error);
    }
    used_ += taken;
    const auto end = resampled_.begin() + made;
    if (!std::all_of(resampled_.begin(), end, [](float x) { return std::isfinite(x); })) {
      file_.reject("its samples are too large to resample");
    }
    samples.insert(samples.end(), resampled_.begin(), end);
    return input != nullptr || made > 0;
  }

  MediaFile file_;
  std::unique_ptr<SoundDecoder> decoder_;
  /// Null if the file has the rate that is wanted.
  Resampler resampler_;
  SoundBlock block_;
  /// The block's mean over its channels. It is empty at the end of the file.
  std::vector<float> mono_;
  std::size_t used_ = 0;
  Dim mixed_ = 0;
  std::vector<float> resampled_;
  std::exception_ptr failure_;
};

}  // namespace detail

namespace media {

SoundReader::SoundReader(const std::string& path, Dim rate, Where where) {
  const Frame frame("SoundReader", where);
  detail::require(detail::is_sound_rate(rate), "the rate must be from {} to {}, but is {}",
                  detail::lowest_sound_rate, detail::highest_sound_rate, rate);
  stream_ = std::make_unique<detail::SoundStream>(path, rate);
}

SoundReader::SoundReader(SoundReader&& other) noexcept = default;
SoundReader& SoundReader::operator=(SoundReader&& other) noexcept = default;
SoundReader::~SoundReader() = default;

Tensor SoundReader::read(Dim count, Where where) {
  const Frame frame("SoundReader::read", where);
  detail::require(stream_ != nullptr, "this reader has been moved from");
  detail::require(count >= 0, "the count must not be negative, but is {}", count);
  return stream_->read(count);
}

Tensor read_sound(const std::string& path, Dim rate, Where where) {
  const Frame frame("read_sound", where);
  return SoundReader(path, rate).read(std::numeric_limits<Dim>::max());
}

}  // namespace media
}  // namespace reel
