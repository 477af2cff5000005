#include <sys/stat.h>
#include <zlib.h>

#include "media/fixtures.hpp"

namespace reel::test {
namespace {

using media::read_image;

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body +
         big_endian(crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

constexpr std::size_t png_header_end = 33;

std::string png_claiming(std::uint32_t width, std::uint32_t height) {
  std::string png = media_bytes("images/rgb_8.png");
  return png.replace(8, png_header_end - 8,
                     png_chunk("IHDR", big_endian(width) + big_endian(height) + png.substr(24, 5)));
}

std::string jpeg_claiming(std::uint32_t width, std::uint32_t height) {
  std::string jpeg = media_bytes("images/progressive.jpg");
  return jpeg.replace(jpeg.find("\xFF\xC2") + 5, 4, big_endian(height, 2) + big_endian(width, 2));
}

TEST_CASE("each kind of JPEG and PNG gives Pillow's pixels, upright") {
  const NamedTensors expected = expected_media().matching("images/*");
  REQUIRE(expected.size() > 30);
  for (const NamedTensor& image : expected) {
    CAPTURE(image.name);
    CHECK(same_bits(read_image(media_file(image.name)), image.tensor));
  }
}

TEST_CASE_METHOD(MediaScratch, "an image that is cut at any length is refused in silence") {
  for (const std::string name : {"baseline.jpg", "progressive.jpg", "turned_at_the_end.png"}) {
    CAPTURE(name);
    const auto cuts = cuts_of(media_bytes("images/" + name), 3);
    CHECK(refusals(cuts, [&] { read_image(path); }) == std::ssize(cuts));
    CHECK_REFUSED(read_image(holding(cuts[10])), "it is truncated");
  }
}

TEST_CASE_METHOD(MediaScratch, "damage to any byte of a PNG is refused, and to a JPEG is silent") {
  const auto read = [&] { read_image(path, {.max_pixels = 10'000}); };
  const auto pngs = flips_of(media_bytes("images/turned_by_text.png"));
  CHECK(refusals(pngs, read) == std::ssize(pngs));
  // A JPEG has no checksum.
  CHECK(refusals(flips_of(media_bytes("images/turned_6.jpg")), read) > 0);

  std::string gap = media_bytes("images/baseline.jpg");
  CHECK_REFUSED(read_image(holding(gap.erase(gap.size() - 42, 40))), "premature end of data");
  std::string unknown = media_bytes("images/rgb_8.png");
  CHECK_REFUSED(read_image(holding(unknown.insert(png_header_end, png_chunk("NEWS", "x")))),
                "NEWS: unknown critical chunk");
}

TEST_CASE_METHOD(MediaScratch, "oddities that leave the pixels whole are passed over in silence") {
  const auto is_read_with = [&](const std::string& name, std::size_t place,
                                const std::string& extra) {
    std::string odd = media_bytes(name);
    holding(odd.insert(std::min(place, odd.size()), extra));
    return printed_by([&] { read_image(path); }).empty() &&
           same_bits(read_image(path), read_image(media_file(name)));
  };
  const std::string lost_directory("\xFF\xE1\0\20Exif\0\0MM\0*\xFF\xFF\xFF\xFF", 18);
  CHECK(is_read_with("images/baseline.jpg", 20, lost_directory));
  CHECK(is_read_with("images/baseline.jpg", 20, "stray bytes"));
  CHECK(is_read_with("images/baseline.jpg", std::string::npos, "a phone's video"));
  CHECK(is_read_with("images/rgb_8.png", png_header_end, png_chunk("iCCP", "no profile")));
  CHECK(is_read_with("images/rgb_8.png", png_header_end, png_chunk("tRNS", "x")));
  CHECK(is_read_with("images/rgb_8.png", png_header_end,
                     png_chunk("zTXt", std::string("Raw profile type exif\0\0no zlib", 30))));
}

TEST_CASE_METHOD(MediaScratch, "an image's size is checked before memory is taken for it") {
  for (const auto claiming : {png_claiming, jpeg_claiming}) {
    CHECK_REFUSED(read_image(holding(claiming(60000, 50000))),
                  "it is 60000 by 50000 pixels, and the limit is 200000000");
    CHECK_REFUSED(read_image(holding(claiming(14000, 13000))), "cannot hold 14000 by 13000 pixels");
    CHECK(read_image(holding(claiming(11, 9)), {.max_pixels = 99}).shape() == Shape{9, 11, 3});
    CHECK_REFUSED(read_image(path, {.max_pixels = 98}), "the limit is 98");
  }
  CHECK_REFUSED(read_image(holding(png_claiming(2'000'000'000, 1))), "limit for a side is 1000000");
  CHECK_REFUSED(read_image(path, {.max_pixels = 0}), "max_pixels must be positive");
}

TEST_CASE_METHOD(MediaScratch, "a JPEG with endless scans is refused") {
  // A baseline scan of one of the three components, which libjpeg lets a file repeat.
  std::string jpeg = media_bytes("images/baseline.jpg");
  jpeg.erase(jpeg.find("\xFF\xDA"));
  const std::string scan = std::string("\xFF\xDA\0\10\1\1\0\0\x3F\0", 10) + "\x28\xA2\x8A";
  for (int i = 0; i < 300; ++i) jpeg += scan;
  CHECK_REFUSED(read_image(holding(jpeg + "\xFF\xD9")), "more scans than the limit of 256");
}

TEST_CASE_METHOD(MediaScratch, "what is not a JPEG or a PNG is named") {
  const std::string start = "cannot read '" + path + "': ";
  CHECK_REFUSED(read_image(path), at_line() + "read_image: " + start + "No such file");
  CHECK_REFUSED(read_image(folder), "it is a folder");
  CHECK_REFUSED(read_image(holding("")), start + "it is empty");
  CHECK_REFUSED(read_image(holding("GIF89a")), "it is GIF; reel reads images in JPEG and PNG");
  CHECK_REFUSED(read_image(holding("RIFF1234WEBPVP8 ")), "it is WebP");
  CHECK_REFUSED(read_image(holding("1234ftypheic")), "it is HEIC");
  CHECK_REFUSED(read_image(holding("hello")), "it is in no known format; reel reads images");
  CHECK_REFUSED(read_image(media_file("sounds/lame.mp3")), "it is MP3");
  REQUIRE(mkfifo((folder + "/pipe").c_str(), 0600) == 0);
  CHECK_REFUSED(read_image(folder + "/pipe"), "it is a pipe");
}

}  // namespace
}  // namespace reel::test
