#include <malloc.h>

#include <cmath>
#include <numbers>

#include "media/fixtures.hpp"
#include "support/sanitized.hpp"

namespace reel::test {
namespace {

using media::read_sound;
using media::SoundReader;

Tensor tone(double hertz, Dim rate, Dim count) {
  const double step = 2 * std::numbers::pi * hertz / rate;
  return cast(sin(linspace(0, step * (count - 1), count, in_f64)), DType::f32);
}

std::string wav_of(const std::string& data, int codec, Dim rate, Dim channels = 1) {
  const std::string format = little_endian(codec, 2) + little_endian(channels, 2) +
                             little_endian(rate) + little_endian(rate * channels * 4) +
                             little_endian(channels * 4, 2) + little_endian(32, 2);
  return "RIFF" + little_endian(36 + data.size()) + "WAVEfmt " + little_endian(16) + format +
         "data" + little_endian(data.size()) + data;
}

/// From f32 [frames] or [frames, channels].
std::string float_wav(const Tensor& samples, Dim rate) {
  const std::vector<float> values = samples.to_vector<float>();
  return wav_of({reinterpret_cast<const char*>(values.data()), values.size() * 4}, 3, rate,
                samples.rank() == 2 ? samples.size(1) : 1);
}

/// Without the ends, where a sound that starts and stops at once rings.
Tensor middle_of(const Tensor& x) { return slice(x, 0, x.numel() / 4, x.numel() * 3 / 4); }

TEST_CASE("each format gives the mean of its channels, at its own rate and at another") {
  const std::map<std::string, double> tolerances{
      {"i16.wav", 2e-4},    {"u8.wav", 1e-2},   {"i24.wav", 2e-4},        {"f32.wav", 2e-4},
      {"ulaw.wav", 2e-2},   {"rf64.wav", 2e-4}, {"big_endian.wav", 2e-4}, {"i16.flac", 2e-4},
      {"vorbis.ogg", 4e-2}, {"opus.ogg", 4e-2}, {"lame.mp3", 6e-2}};
  for (const auto& row : tolerances) {
    for (const Dim rate : {8000, 16000}) {
      CAPTURE(row.first, rate);
      const Dim count = row.first.ends_with(".wav") ? rate / 20 : rate / 2;
      const Tensor samples = read_sound(media_file("sounds/" + row.first), rate);
      REQUIRE(samples.shape() == Shape{count});
      const Tensor mixed = (tone(440, rate, count) + tone(700, rate, count)) / 4;
      CHECK_CLOSE(middle_of(samples), middle_of(mixed), row.second);
    }
  }
}

TEST_CASE_METHOD(MediaScratch, "resampling down drops what the new rate cannot hold") {
  const Tensor low = tone(1000, 44100, 22050);
  holding(float_wav(stack({low * 2, tone(9000, 44100, 22050), low}, 1), 44100));
  CHECK_CLOSE(middle_of(read_sound(path, 16000)), middle_of(tone(1000, 16000, 8000)), 1e-5);
  CHECK(is_the_same_on_threads([&] { return read_sound(path, 16000); }));
}

TEST_CASE_METHOD(MediaScratch, "pieces of any size are the whole, and only the last is short") {
  holding(float_wav(tone(440, 22050, 40000), 22050));
  for (const Dim rate : {22050, 16000, 48000}) {
    const Tensor whole = read_sound(path, rate);
    for (const Dim count : {333, 16384, 20001}) {
      CAPTURE(rate, count);
      SoundReader reader(path, rate);
      CHECK(reader.read(0).shape() == Shape{0});
      std::vector<Tensor> pieces{reader.read(count)};
      while (pieces.back().numel() == count) pieces.push_back(reader.read(count));
      CHECK(same_bits(concat(pieces, 0), whole));
      CHECK(reader.read(count).shape() == Shape{0});
    }
  }
}

TEST_CASE_METHOD(MediaScratch, "a reader holds far less than its file") {
  if (is_sanitized) return;  // Its allocator is not the one that mallinfo2 counts.
  const auto heap = [] { return static_cast<Dim>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  holding(wav_of(std::string(8'000'000, '\0'), 3, 8000));
  const Dim before = heap();
  SoundReader reader(path, 16000);
  Dim peak = 0;
  while (reader.read(10000).numel() > 0) peak = std::max(peak, heap() - before);
  CHECK(peak < 2'000'000);
}

TEST_CASE_METHOD(MediaScratch, "tags, padding and unknown lengths leave the samples as they are") {
  const auto is_read_as = [&](const std::string& bytes, const std::string& name) {
    holding(bytes);
    return printed_by([&] { read_sound(path, 8000); }).empty() &&
           same_bits(read_sound(path, 8000), read_sound(media_file("sounds/" + name), 8000));
  };
  const std::string id3 = std::string("ID3\3\0\0\0\0\1\0", 10) + std::string(128, '\xFF');
  for (const std::string name : {"lame.mp3", "i16.flac", "vorbis.ogg", "i16.wav"}) {
    CAPTURE(name);
    const std::string bytes = media_bytes("sounds/" + name);
    CHECK(is_read_as(id3 + bytes, name));
    CHECK(is_read_as(bytes + "TAG" + std::string(125, ' '), name));
  }
  const std::string mp3 = media_bytes("sounds/lame.mp3");
  CHECK(is_read_as(std::string(100, '\0') + mp3 + std::string(5000, '\0'), "lame.mp3"));
  CHECK(is_read_as(wav_of(mp3, 0x55, 8000, 2), "lame.mp3"));
  std::string piped = media_bytes("sounds/i16.wav");
  piped.replace(4, 4, little_endian(0xFFFFFFFF)).replace(40, 4, little_endian(0xFFFFFFFF));
  CHECK(is_read_as(piped, "i16.wav"));
  std::string streamed = media_bytes("sounds/i16.flac");
  CHECK(is_read_as(streamed.replace(22, 4, little_endian(0)), "i16.flac"));
  CHECK(read_sound(holding(mp3 + mp3), 8000).numel() >= 8000);
}

TEST_CASE_METHOD(MediaScratch, "a truncated sound is refused in silence") {
  for (const std::string name :
       {"i16.wav", "rf64.wav", "big_endian.wav", "i16.flac", "vorbis.ogg", "opus.ogg"}) {
    CAPTURE(name);
    const auto cuts = cuts_of(media_bytes("sounds/" + name), 97);
    CHECK(refusals(cuts, [&] { const SoundReader unread(path, 8000); }) == std::ssize(cuts));
  }
  const std::string mp3 = media_bytes("sounds/lame.mp3");
  const auto cuts = cuts_of(mp3, 97, std::ssize(mp3) / 2);
  CHECK(refusals(cuts, [&] { read_sound(path, 8000); }) == std::ssize(cuts));
}

TEST_CASE_METHOD(MediaScratch, "damage is refused where there is a checksum, and never printed") {
  const auto read = [&] { read_sound(path, 8000); };
  for (const std::string name : {"i16.flac", "vorbis.ogg", "opus.ogg"}) {
    CAPTURE(name);
    const auto flips = flips_of(media_bytes("sounds/" + name), 101, 100);
    CHECK(refusals(flips, read) == std::ssize(flips));
  }
  refusals(flips_of(media_bytes("sounds/lame.mp3"), 13), read);
  const std::string ogg = media_bytes("sounds/vorbis.ogg");
  CHECK_REFUSED(read_sound(holding(ogg + ogg), 8000), "a chain of Ogg streams");
}

TEST_CASE_METHOD(MediaScratch, "a sample that is not finite is refused, and so is reading on") {
  SoundReader reader(holding(float_wav(concat({zeros({20000}), f32({NAN, 0})}, 0), 8000)), 8000);
  CHECK(reader.read(100).numel() == 100);
  CHECK_REFUSED(reader.read(30000), "'" + path + "': its sample 20000 is not finite");
  CHECK_REFUSED(reader.read(1), "its sample 20000 is not finite");
  CHECK_REFUSED(read_sound(holding(float_wav(f32({0, INFINITY}), 8000)), 16000), "not finite");
  CHECK_REFUSED(read_sound(holding(float_wav(full({999}, 3e38), 8000)), 16000), "too large");
}

TEST_CASE_METHOD(MediaScratch, "what is no sound that reel reads is named") {
  CHECK_REFUSED(read_sound(path, 8000), at_line() + "read_sound: cannot read '" + path + "'");
  CHECK_REFUSED(read_sound(folder, 8000), "it is a folder");
  CHECK_REFUSED(read_sound(holding(""), 8000), "it is empty");
  CHECK_REFUSED(read_sound(holding(wav_of("", 3, 8000)), 8000), "it holds no sound");
  CHECK_REFUSED(read_sound(holding(wav_of("1234", 3, 1)), 8000), "rate of 1 Hz is not from 1000");
  CHECK_REFUSED(read_sound(holding("1234ftypM4A "), 8000),
                "it is M4A; reel reads sound in WAV, FLAC, Ogg and MP3");
  CHECK_REFUSED(read_sound(media_file("images/rgb_8.png"), 8000), "it is PNG");
}

TEST_CASE("a reader checks its arguments, and goes on after a move") {
  const std::string file = media_file("sounds/i16.wav");
  CHECK_REFUSED(SoundReader(file, 0), "the rate must be from 1000 to 1000000, but is 0");
  SoundReader first(file, 8000);
  CHECK_REFUSED(first.read(-1), "must not be negative");
  first.read(150);
  SoundReader second = std::move(first);
  CHECK(second.read(1000).numel() == 250);
  CHECK_REFUSED(first.read(1), "moved from");  // NOLINT(bugprone-use-after-move)
}

}  // namespace
}  // namespace reel::test
