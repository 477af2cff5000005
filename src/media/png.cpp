// PNG, through libpng.
#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csetjmp>
#include <cstdio>

#include "core/require.hpp"
#include "media/orientation.hpp"

namespace reel::detail {
namespace {

constexpr Dim longest_png_side = 1'000'000;
constexpr Dim best_deflate_ratio = 1032;

/// What follows the first `separator`, or nothing.
std::string_view after_first(char separator, std::string_view text) {
  const std::size_t place = text.find(separator);
  return place == std::string_view::npos ? "" : text.substr(place + 1);
}

/// The text of a tEXt, zTXt or iTXt chunk, or the first megabyte of one that is compressed.
std::string text_of_chunk(std::string_view chunk) {
  const std::string_view type = chunk.substr(0, 4);
  std::string_view text = after_first('\0', chunk);
  if (type == "tEXt" || text.size() < 2) return std::string(text);
  const bool is_compressed = type == "zTXt" || text[0] != '\0';
  text = type == "zTXt" ? text.substr(1) : after_first('\0', after_first('\0', text.substr(2)));
  if (!is_compressed) return std::string(text);
  uLongf size = 1 << 20;
  std::string inflated(size, '\0');
  (void)uncompress(reinterpret_cast<Bytef*>(inflated.data()), &size,
                   reinterpret_cast<const Bytef*>(text.data()), text.size());
  inflated.resize(size);
  return inflated;
}

/// ImageMagick and GIMP write EXIF as text: three lines of header, and then lines of hex digits.
std::string bytes_of_raw_profile(std::string_view text) {
  for (int line = 0; line < 3; ++line) text = after_first('\n', text);
  std::string digits(text);
  std::erase(digits, '\n');
  std::string bytes;
  for (std::size_t i = 0; i + 2 <= digits.size(); i += 2) {
    unsigned char byte = 0;
    (void)std::from_chars(digits.data() + i, digits.data() + i + 2, byte, 16);
    bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

class PngDecoder {
 public:
  explicit PngDecoder(const MediaFile& file)
      : file_(file),
        stream_(file.stream()),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, ignore_warning)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image decode(Dim max_pixels) {
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_init_io(png_, stream_.get());
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      png_set_crc_action(png_, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
      // Text and colour profiles can inflate a thousandfold, so libpng hands them over as they are.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_read_user_chunk_fn(png_, this, read_metadata);
      png_read_info(png_, info_);
    });
    const ImageSize size{png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
    if (std::max(size.height, size.width) > longest_png_side) {
      file_.reject(fmt::format("it is {} by {} pixels, and the limit for a side is {}", size.width,
                               size.height, longest_png_side));
    }
    const Dim stored_bytes = size.height * static_cast<Dim>(png_get_rowbytes(png_, info_));
    require_plausible(file_, size, max_pixels, stored_bytes / best_deflate_ratio);

    Image image(size);
    guarded([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (Dim y = 0; y < size.height; ++y) png_read_row(png_, image.at(y), nullptr);
      }
      png_read_end(png_, info_);
    });
    if (exif_.empty()) exif_ = bytes_of_raw_profile(text_of_chunk(exif_chunk_));
    return upright(std::move(image), {.exif = exif_, .xmp = text_of_chunk(xmp_chunk_)});
  }

 private:
  /// libpng's errors jump back to here, so `step` must hold nothing with a destructor.
  template <class Step>
  void guarded(const Step& step) {
    if (setjmp(png_jmpbuf(png_)) != 0) report();
    step();
  }

  [[noreturn]] void report() const {
    if (std::ferror(stream_.get()) != 0) refuse_with_errno("read", file_.path());
    if (std::feof(stream_.get()) != 0) file_.reject_as_truncated();
    file_.reject_as_damaged(message_.data());
  }

  static void stop(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
    (void)std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  static int read_metadata(png_structp png, png_unknown_chunkp chunk) {
    PngDecoder& self = *static_cast<PngDecoder*>(png_get_user_chunk_ptr(png));
    const std::string_view type(reinterpret_cast<const char*>(chunk->name), 4);
    const std::string_view data(reinterpret_cast<const char*>(chunk->data), chunk->size);
    // A capital letter marks a chunk that the pixels depend on.
    if (type[0] <= 'Z') png_chunk_error(png, "unknown critical chunk");
    if (type == "eXIf") self.exif_ = data;
    if (type == "tEXt" || type == "zTXt" || type == "iTXt") {
      if (data.starts_with("Raw profile type exif")) self.exif_chunk_.assign(type).append(data);
      if (data.starts_with("XML:com.adobe.xmp")) self.xmp_chunk_.assign(type).append(data);
    }
    return 1;
  }

  const MediaFile& file_;
  Stream stream_;
  std::array<char, 256> message_{};
  std::string exif_;
  // Chunks of text, each after its type.
  std::string exif_chunk_;
  std::string xmp_chunk_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image decode_png(const MediaFile& file, Dim max_pixels) {
  return PngDecoder(file).decode(max_pixels);
}

}  // namespace reel::detail
