// MP3, through mpg123. libsndfile would call it too, but leaves it to print its warnings.
#include <mpg123.h>

#include <algorithm>

#include "core/require.hpp"
#include "media/sound_decoder.hpp"

namespace reel::detail {
namespace {

constexpr Dim mp3_frame_samples = 1152;

struct DeleteMpg123 {
  void operator()(mpg123_handle* handle) const { mpg123_delete(handle); }
};

class Mp3Decoder final : public SoundDecoder {
 public:
  Mp3Decoder(const MediaFile& file, Dim start, Dim end)
      : file_(file), next_byte_(start), end_(end), handle_(mpg123_new(nullptr, nullptr)) {
    if (handle_ == nullptr) throw std::bad_alloc();
    check(mpg123_param(handle_.get(), MPG123_ADD_FLAGS,
                       MPG123_QUIET | MPG123_GAPLESS | MPG123_FORCE_FLOAT | MPG123_SKIP_ID3V2, 0));
    // Tags and padding of any size may lie between and after the frames.
    check(mpg123_param(handle_.get(), MPG123_RESYNC_LIMIT, -1, 0));
    check(mpg123_open_feed(handle_.get()));
    while (!read_format()) {
      if (!feed()) file.reject_as_damaged("it has no whole frame");
    }
    // As the decoder is not told the file's size, only a Xing or Info frame gives it a length.
    declared_ = mpg123_length(handle_.get());
  }

  Dim rate() const override { return rate_; }

  void decode(SoundBlock& block) override {
    block.samples.resize(8 * mp3_frame_samples);
    std::size_t bytes = 0;
    while (bytes == 0) {
      block.channels = channels_;
      const int status = mpg123_read(handle_.get(), block.samples.data(),
                                     block.samples.size() * sizeof(float), &bytes);
      if (status == MPG123_NEW_FORMAT) {
        read_format();
      } else if (status != MPG123_NEED_MORE && status != MPG123_DONE) {
        check(status);
      } else if (bytes == 0 && !feed()) {
        break;
      }
    }
    block.samples.resize(bytes / sizeof(float));
    decoded_ += std::ssize(block.samples) / block.channels;
    // Some encoders count the Xing frame itself.
    if (bytes == 0 && decoded_ + mp3_frame_samples < declared_) {
      file_.reject(fmt::format("it is truncated or damaged, with {} of its {} samples", decoded_,
                               declared_));
    }
  }

 private:
  void check(int status) const {
    if (status != MPG123_OK) file_.reject_as_damaged(mpg123_strerror(handle_.get()));
  }

  /// False if there is no more.
  bool feed() {
    const std::string bytes = file_.bytes(next_byte_, std::min<Dim>(end_ - next_byte_, 16384));
    if (bytes.empty()) return false;
    next_byte_ += std::ssize(bytes);
    check(mpg123_feed(handle_.get(), reinterpret_cast<const unsigned char*>(bytes.data()),
                      bytes.size()));
    return true;
  }

  /// False if the decoder needs more bytes first.
  bool read_format() {
    long rate = 0;
    int encoding = 0;
    const int status = mpg123_getformat(handle_.get(), &rate, &channels_, &encoding);
    if (status == MPG123_NEED_MORE) return false;
    check(status);
    if (encoding != MPG123_ENC_FLOAT_32) file_.reject("this mpg123 does not decode to f32");
    if (rate_ != 0 && rate != rate_) {
      file_.reject_as_damaged(fmt::format("its rate changes from {} to {}", rate_, rate));
    }
    rate_ = rate;
    return true;
  }

  const MediaFile& file_;
  Dim next_byte_;
  Dim end_;
  std::unique_ptr<mpg123_handle, DeleteMpg123> handle_;
  Dim rate_ = 0;
  int channels_ = 1;
  Dim declared_ = 0;
  Dim decoded_ = 0;
};

}  // namespace

std::unique_ptr<SoundDecoder> mp3_decoder(const MediaFile& file, Dim start, Dim end) {
  return std::make_unique<Mp3Decoder>(file, start, end);
}

}  // namespace reel::detail
