#include "images.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <numbers>

#include "reel/extend.hpp"

namespace example {
namespace {

/// The next `most` bytes, or all that are left. Memory is taken only as they arrive, so a size from
/// a header costs nothing until the file bears it out.
std::vector<unsigned char> read_bytes(gzFile file, Dim most) {
  std::vector<unsigned char> bytes;
  std::array<unsigned char, 65536> block{};
  for (int size = 1; size > 0 && std::ssize(bytes) < most;) {
    size = gzread(file, block.data(), std::min(most - std::ssize(bytes), std::ssize(block)));
    bytes.insert(bytes.end(), block.begin(), block.begin() + std::max(size, 0));
  }
  int status = Z_OK;
  const char* problem = gzerror(file, &status);
  if (status != Z_OK) reel::fail(fmt::format("cannot read {}", problem));
  return bytes;
}

/// An IDX file is four big-endian numbers (a mark, count, height and width), then a byte a pixel.
Tensor read_idx(const std::string& plain_path) {
  using std::filesystem::exists;
  const std::string path = exists(plain_path) ? plain_path : plain_path + ".gz";
  if (!exists(path)) reel::fail(fmt::format("there is no {}, with or without .gz", plain_path));
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) reel::fail(fmt::format("cannot open {}", path));

  constexpr Dim header_size = 16;
  const std::vector<unsigned char> start = read_bytes(file.get(), header_size);
  std::array<Dim, 4> header{};
  for (Dim i = 0; i < std::ssize(start); ++i) header[i / 4] = header[i / 4] * 256 + start[i];
  const auto [mark, count, height, width] = header;
  if (mark != 0x803 || std::ssize(start) < header_size) {
    reel::fail(fmt::format("{} is not an IDX file of images", path));
  }
  if (count == 0) reel::fail(fmt::format("{} has no images", path));
  if (height != side || width != side) {
    reel::fail(fmt::format("{0} has images of {1} x {2} pixels, not {3} x {3}", path, height, width,
                           side));
  }
  const std::vector<unsigned char> bytes = read_bytes(file.get(), count * side * side);
  if (std::ssize(bytes) < count * side * side) {
    reel::fail(fmt::format("{} should hold {} images, but has {} bytes of pixels", path, count,
                           bytes.size()));
  }
  if (!read_bytes(file.get(), 1).empty())
    reel::fail(fmt::format("{} goes on after its {} images", path, count));

  Tensor images = reel::empty({count, 1, side, side});
  std::transform(bytes.begin(), bytes.end(), reel::write_host<float>(images).begin(),
                 [](unsigned char level) { return static_cast<float>(level) / 255; });
  return images;
}

Tensor draw_shapes(Key key, Dim count) {
  const auto draw = [&](const char* name, double low, double high) {
    return low + (high - low) * uniform(key.fold(name), {count, 1, 1, 1});
  };
  const Tensor line = reel::linspace(-1, 1, side);
  const Tensor x = line - draw("x", -0.35, 0.35);
  const Tensor y = unsqueeze(line, 1) - draw("y", -0.35, 0.35);
  const Tensor angle = draw("angle", 0, std::numbers::pi);
  const Tensor along = (x * cos(angle) + y * sin(angle)) / draw("length", 0.3, 0.7);
  const Tensor across = (y * cos(angle) - x * sin(angle)) / draw("breadth", 0.15, 0.5);

  // The distance from the centre is 1 on the outline.
  const Tensor distance = where(draw("kind", 0, 1) < 0.5, sqrt(square(along) + square(across)),
                                maximum(abs(along), abs(across)));
  return clamp(8 * (1 - distance) + 0.5, 0, 1) * draw("shade", 0.5, 1);
}

}  // namespace

Images read_images(const std::string& folder) {
  return {read_idx(folder + "/train-images-idx3-ubyte"),
          read_idx(folder + "/t10k-images-idx3-ubyte")};
}

Images generate_shapes(Key key) {
  return {draw_shapes(key.fold("training"), 5000), draw_shapes(key.fold("test"), 500)};
}

}  // namespace example
