// JPEG, through libjpeg.
#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

// These need <cstdio> before them, and this order.
#include <jpeglib.h>

#include <jerror.h>

#include "core/require.hpp"
#include "media/orientation.hpp"

namespace reel::detail {
namespace {

/// Each scan of a progressive file is a pass over the image, however few bytes it has.
constexpr int most_jpeg_scans = 256;

/// Adobe stores inks inverted, so each colour is the product of two stored values.
void inks_to_rgb(const std::vector<std::uint8_t>& inks, std::uint8_t* rgb) {
  for (std::size_t pixel = 0; pixel < inks.size(); pixel += 4) {
    for (std::size_t c = 0; c < 3; ++c) *rgb++ = (inks[pixel + c] * inks[pixel + 3] + 127) / 255;
  }
}

class JpegDecoder {
 public:
  explicit JpegDecoder(const MediaFile& file) : file_(file), stream_(file.stream()) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = judge_warning;
    progress_.progress_monitor = count_scans;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  Image decode(Dim max_pixels) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_stdio_src(&info_, stream_.get());
      jpeg_set_marker_processor(&info_, JPEG_APP0 + 1, read_metadata);
      jpeg_read_header(&info_, TRUE);
    });
    const ImageSize size{info_.image_height, info_.image_width};
    // A Huffman code has at least one bit, and each block of 64 pixels at least one code.
    const Dim least_bytes = info_.arith_code != FALSE ? 0 : size.height * size.width / (64 * 8);
    require_plausible(file_, size, max_pixels, least_bytes);

    const bool has_inks = info_.num_components == 4;
    info_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    guarded([&] { jpeg_start_decompress(&info_); });
    Image image(size);
    std::vector<std::uint8_t> inks(has_inks ? size.width * 4 : 0);
    guarded([&] {
      for (Dim y = 0; y < size.height; ++y) {
        JSAMPROW row = has_inks ? inks.data() : image.at(y);
        jpeg_read_scanlines(&info_, &row, 1);
        inks_to_rgb(inks, image.at(y));
      }
      jpeg_finish_decompress(&info_);
    });
    return upright(std::move(image), metadata_);
  }

 private:
  /// libjpeg's errors jump back to here, so `step` must hold nothing with a destructor.
  template <class Step>
  void guarded(const Step& step) {
    if (setjmp(jump_) != 0) report();
    step();
  }

  [[noreturn]] void report() {
    if (std::ferror(stream_.get()) != 0) refuse_with_errno("read", file_.path());
    if (info_.input_scan_number > most_jpeg_scans) {
      file_.reject(fmt::format("it has more scans than the limit of {}", most_jpeg_scans));
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) file_.reject_as_truncated();
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) {
      fail_in_system(fmt::format("cannot read '{}': out of memory", file_.path()));
    }
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    file_.reject_as_damaged(message.data());
  }

  static JpegDecoder& owner(const auto* info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }

  [[noreturn]] static void stop(j_common_ptr info) { std::longjmp(owner(info).jump_, 1); }

  /// After most warnings libjpeg makes pixels up. These few are for oddities of whole files.
  static void judge_warning(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                             code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !is_harmless) stop(info);
  }

  static void count_scans(j_common_ptr info) {
    if (owner(info).info_.input_scan_number > most_jpeg_scans) stop(info);
  }

  /// Keeps the first segment of each kind. `jpeg_save_markers` would keep all, in quadratic time.
  static boolean read_metadata(j_decompress_ptr info) {
    const auto next_byte = [info] {
      if (info->src->bytes_in_buffer == 0) info->src->fill_input_buffer(info);
      --info->src->bytes_in_buffer;
      return *info->src->next_input_byte++;
    };
    JpegDecoder& self = owner(info);
    const int high = next_byte();
    self.segment_.resize(std::max(high * 256 + next_byte() - 2, 0));
    for (char& byte : self.segment_) byte = static_cast<char>(next_byte());
    const auto keep = [&self](std::string& kept, std::string_view label) {
      if (kept.empty() && self.segment_.starts_with(label)) kept.swap(self.segment_);
    };
    keep(self.metadata_.exif, "Exif");
    keep(self.metadata_.xmp, "http://ns.adobe.com/xap/1.0/");
    return TRUE;
  }

  const MediaFile& file_;
  Stream stream_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  std::string segment_;
  ImageMetadata metadata_;
};

}  // namespace

Image decode_jpeg(const MediaFile& file, Dim max_pixels) {
  return JpegDecoder(file).decode(max_pixels);
}

}  // namespace reel::detail
