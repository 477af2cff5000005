// WAV, FLAC and Ogg, through libsndfile.
#include <sndfile.h>

#include <algorithm>
#include <cstdio>

#include "core/lifetime.hpp"
#include "media/sound_decoder.hpp"

namespace reel::detail {
namespace {

/// libsndfile keeps the reason why a file did not open in globals.
constinit std::mutex sndfile_mutex;
const HeldAcrossFork<sndfile_mutex> sndfile_mutex_across_fork;

struct CloseSndfile {
  void operator()(SNDFILE* sound) const { sf_close(sound); }
};

class SndfileDecoder final : public SoundDecoder {
 public:
  explicit SndfileDecoder(const MediaFile& file) : file_(file), stream_(file.stream()) {
    open();
    // An Ogg's length comes from timestamps, which may have gaps.
    has_length_ = file.format() != MediaFormat::ogg && info_.frames != SF_COUNT_MAX;
    left_ = info_.frames;
    // This finds a truncated FLAC now, and not after hours of it have been used.
    if (file.format() == MediaFormat::flac && has_length_ && left_ > 0 &&
        (sf_seek(sound_.get(), left_ - 1, SEEK_SET) < 0 ||
         sf_seek(sound_.get(), 0, SEEK_SET) < 0)) {
      file.reject("it is truncated or damaged");
    }
  }

  Dim rate() const override { return info_.samplerate; }

  void decode(SoundBlock& block) override {
    constexpr Dim block_samples = 16384;
    block.channels = info_.channels;
    // Reading past the end would take a tag that follows the sound for damage.
    const Dim wanted = std::min<Dim>(left_, std::max<Dim>(block_samples / block.channels, 1));
    block.samples.resize(wanted * block.channels);
    if (wanted == 0) return;
    const Dim frames = sf_readf_float(sound_.get(), block.samples.data(), wanted);
    if (std::ferror(stream_.get()) != 0) refuse_with_errno("read", file_.path());
    if (const int error = sf_error(sound_.get())) file_.reject_as_damaged(sf_error_number(error));
    if (frames < wanted && has_length_) file_.reject("it is truncated or damaged");
    left_ -= frames;
    block.samples.resize(frames * block.channels);
  }

 private:
  static SndfileDecoder& owner(void* self) { return *static_cast<SndfileDecoder*>(self); }

  static sf_count_t length(void* self) {
    return owner(self).file_.size() - owner(self).file_.start();
  }
  static sf_count_t tell(void* self) {
    return ftello(owner(self).stream_.get()) - owner(self).file_.start();
  }
  static sf_count_t seek(sf_count_t offset, int origin, void* self) {
    sf_count_t place = offset;
    if (origin == SEEK_SET && __builtin_add_overflow(offset, owner(self).file_.start(), &place)) {
      return -1;
    }
    return fseeko(owner(self).stream_.get(), place, origin) == 0 ? tell(self) : -1;
  }
  static sf_count_t read(void* bytes, sf_count_t count, void* self) {
    return count > 0 ? std::fread(bytes, 1, count, owner(self).stream_.get()) : 0;
  }

  /// Through callbacks, libsndfile sees neither the ID3 tags nor the name, and closes nothing.
  void open() {
    SF_VIRTUAL_IO calls{length, seek, read, nullptr, tell};
    seek(0, SEEK_SET, this);
    std::unique_lock lock(sndfile_mutex);
    sound_.reset(sf_open_virtual(&calls, SFM_READ, &info_, this));
    if (sound_ != nullptr) return;
    const int error = sf_error(nullptr);
    lock.unlock();
    file_.reject_as_damaged(sf_error_number(error));
  }

  const MediaFile& file_;
  Stream stream_;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, CloseSndfile> sound_;
  bool has_length_ = false;
  Dim left_ = 0;
};

}  // namespace

std::unique_ptr<SoundDecoder> sndfile_decoder(const MediaFile& file) {
  return std::make_unique<SndfileDecoder>(file);
}

}  // namespace reel::detail
