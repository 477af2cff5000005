#include <algorithm>
#include <cstring>

#include "core/require.hpp"
#include "core/view.hpp"
#include "io/gguf.hpp"
#include "io/gguf_types.hpp"
#include "io/json.hpp"

namespace reel::detail {
namespace {

constexpr Dim longest_gguf_header = 256'000'000;
constexpr Dim most_gguf_entries = 1'000'000;
constexpr Dim longest_gguf_list = 10'000'000;

template <class T>
T value_at(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Calls body(T{}) for a type of numbers, and returns whether it is one.
bool with_number_type(GgufValue type, const auto& body) {
  switch (type) {
    case GgufValue::flag:
    case GgufValue::u8: body(std::uint8_t{}); return true;
    case GgufValue::i8: body(std::int8_t{}); return true;
    case GgufValue::u16: body(std::uint16_t{}); return true;
    case GgufValue::i16: body(std::int16_t{}); return true;
    case GgufValue::u32: body(std::uint32_t{}); return true;
    case GgufValue::i32: body(std::int32_t{}); return true;
    case GgufValue::u64: body(std::uint64_t{}); return true;
    case GgufValue::i64: body(std::int64_t{}); return true;
    case GgufValue::f32: body(float{}); return true;
    case GgufValue::f64: body(double{}); return true;
    default: return false;
  }
}

/// An f32 as the decimal that it was made from, so that 1e-5 stays 1e-5.
Json number_json(float value) { return Json::parse(fmt::format("{}", value), nullptr, false); }
Json number_json(auto value) { return value; }

/// With U+FFFD for bytes that are not UTF-8.
std::string valid_text(std::string_view bytes) {
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

/// No count or length is believed before the file has shown the bytes for it.
class GgufHeader::Reader {
 public:
  Reader(const InputFile& file, GgufHeader& header)
      : file_(file), size_(file.size()), header_(header) {}

  void read() && {
    const std::string_view magic = take(4);
    expect(magic == gguf_magic, "it does not start with GGUF{}",
           magic == "vers" ? "; it looks like a Git LFS pointer, so run git lfs pull" : "");
    const auto version = take<std::uint32_t>();
    require(version == 2 || version == gguf_version,
            "'{}' is {}, and reel reads little-endian files of versions 2 and 3", file_.path(),
            version >> 24 != 0 ? "big-endian" : fmt::format("of GGUF's version {}", version));
    const Dim tensors = take_count(24, most_gguf_entries, "tensors");
    const Dim keys = take_count(13, most_gguf_entries, "keys");
    Json settings = Json::object();
    for (Dim i = 0; i < keys; ++i) take_key(settings);
    header_.settings_ = Settings::of(std::move(settings), file_.path());
    const char* key = "general.alignment";
    const Dim alignment = header_.settings_.size(key, gguf_alignment);
    header_.settings_.expect((alignment & (alignment - 1)) == 0, key, "which is no power of 2");
    for (Dim i = 0; i < tensors; ++i) take_tensor();
    header_.contents_.data_start = round_up(at_, alignment);
    check_places(alignment);
  }

 private:
  template <class... Args>
  void expect(bool condition, Message<Args...> fault, const Args&... args) const {
    if (condition) return;
    refuse("'{}' is damaged or not a GGUF file: {}", file_.path(),
           fmt::format(fault, shown(args)...));
  }

  /// The bytes last until the next call.
  std::string_view take(Dim count) {
    std::string& bytes = header_.bytes_;
    expect(count <= size_ - at_, "it ends after {} bytes, within its header", size_);
    expect(count <= longest_gguf_header - at_, "its header is over the limit of {} bytes",
           longest_gguf_header);
    if (const Dim held = std::ssize(bytes); at_ + count > held) {
      bytes += file_.read(held, std::min(at_ + count + (Dim{1} << 18), size_) - held);
    }
    at_ += count;
    return std::string_view(bytes).substr(at_ - count, count);
  }

  template <class T>
  T take() {
    // NOLINTNEXTLINE(*-stringview-data-usage): it reads sizeof(T) bytes.
    return value_at<T>(take(sizeof(T)).data());
  }

  /// The number of things that follow, each of at least `least_bytes`.
  Dim take_count(Dim least_bytes, Dim limit, const char* things) {
    const auto count = take<std::uint64_t>();
    expect(std::cmp_less_equal(count, (size_ - at_) / least_bytes),
           "it claims {} {}, and ends after {} bytes", count, things, size_);
    expect(std::cmp_less_equal(count, limit), "it claims {} {}, over the limit of {}", count,
           things, limit);
    return static_cast<Dim>(count);
  }

  std::string_view take_text() { return take(take_count(1, longest_gguf_header, "bytes of text")); }

  void take_key(Json& settings) {
    const std::string key = valid_text(take_text());
    expect(!settings.contains(key), "it has the key '{:.200}' twice", key);
    Json& value = settings[key];
    const auto type = static_cast<GgufValue>(take<std::uint32_t>());
    if (type == GgufValue::list) return take_list(key);
    if (type == GgufValue::text) {
      value = valid_text(take_text());
    } else {
      const bool is_known =
          with_number_type(type, [&]<class T>(T) { value = number_json(take<T>()); });
      expect(is_known, "the key '{:.200}' has the unknown type {}", key, static_cast<int>(type));
      if (type == GgufValue::flag) value = value != 0;
      if (value.is_discarded()) value = "not finite";
    }
    if (key.starts_with(reserved_prefix)) return;
    header_.contents_.metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
  }

  void take_list(const std::string& key) {
    const auto type = take<std::uint32_t>();
    Dim item_bytes = 8;
    const bool of_numbers =
        with_number_type(static_cast<GgufValue>(type), [&](auto x) { item_bytes = sizeof x; });
    expect(of_numbers || static_cast<GgufValue>(type) == GgufValue::text,
           "the list '{:.200}' holds neither numbers nor texts", key);
    const Dim count = take_count(item_bytes, longest_gguf_list, "items in a list");
    header_.lists_[key] = {type, count, at_};
    if (of_numbers) take(count * item_bytes);
    for (Dim i = 0; !of_numbers && i < count; ++i) take_text();
  }

  void take_tensor() {
    StoredTensor& tensor = header_.contents_.tensors.emplace_back();
    tensor.name = valid_text(take_text());
    const auto rank = take<std::uint32_t>();
    expect(rank <= 4, "'{:.200}' has {} axes", tensor.name, rank);
    // This bounds every product of the sizes, and their bytes too.
    double elements = 1;
    for (std::uint32_t axis = 0; axis < rank; ++axis) {
      const auto size = take<std::uint64_t>();
      elements *= std::max(static_cast<double>(size), 1.0);
      expect(elements < 0x1p53, "'{:.200}' is too large", tensor.name);
      tensor.shape = join(static_cast<Dim>(size), tensor.shape);
    }
    const auto type = take<std::uint32_t>();
    tensor.dtype = type < gguf_tensor_types.size() ? std::string(gguf_tensor_types[type])
                                                   : fmt::format("of type {}", type);
    tensor.begin = static_cast<Dim>(std::min(take<std::uint64_t>(), std::uint64_t{1} << 62));
    tensor.end = tensor.begin;
    if (const std::optional<DType> dtype = dtype_named(tensor.dtype)) {
      expect((rank > 0 ? tensor.shape[-1] : 1) % block_length(*dtype) == 0,
             "the rows of '{:.200}' {} are no whole blocks of {}", tensor.name, tensor.shape,
             *dtype);
      tensor.end += size_of(*dtype, tensor.shape.numel());
    }
  }

  void check_places(Dim alignment) {
    std::vector<StoredTensor>& tensors = header_.contents_.tensors;
    std::ranges::sort(tensors, {}, [](const StoredTensor& x) { return std::pair(x.begin, x.end); });
    const Dim start = header_.contents_.data_start;
    Dim end = 0;
    for (const StoredTensor& tensor : tensors) {
      expect(tensor.begin >= end && tensor.begin % alignment == 0,
             "the data of '{:.200}' overlaps another tensor's, or is not aligned", tensor.name);
      end = tensor.end;
    }
    expect(tensors.empty() || end <= size_ - start,
           "its tensors need {} bytes, and it ends after {}; was its download cut short?",
           start + end, size_);
    std::ranges::sort(tensors, {}, &StoredTensor::name);
    const auto twice = std::ranges::adjacent_find(tensors, {}, &StoredTensor::name);
    if (twice != tensors.end()) expect(false, "it has the tensor '{:.200}' twice", twice->name);
  }

  const InputFile& file_;
  Dim size_;
  GgufHeader& header_;
  Dim at_ = 0;
};

GgufHeader::GgufHeader(const InputFile& file) : settings_(Settings::of(Json::object(), "")) {
  Reader(file, *this).read();
}

const StoredTensor* GgufHeader::tensor(std::string_view name) const {
  const auto found = std::ranges::lower_bound(contents_.tensors, name, {}, &StoredTensor::name);
  return found != contents_.tensors.end() && found->name == name ? &*found : nullptr;
}

const GgufHeader::List* GgufHeader::list(const std::string& key, bool of_texts) const {
  const auto found = lists_.find(key);
  if (found == lists_.end()) return nullptr;
  require((static_cast<GgufValue>(found->second.type) == GgufValue::text) == of_texts,
          "'{}' has a {} that is not a list of {}", settings_.path(), key,
          of_texts ? "texts" : "numbers");
  return &found->second;
}

std::vector<std::string_view> GgufHeader::texts(const std::string& key) const {
  std::vector<std::string_view> items;
  const List* found = list(key, true);
  const char* at = bytes_.data() + (found != nullptr ? found->start : 0);
  while (found != nullptr && std::ssize(items) < found->count) {
    at += 8 + items.emplace_back(at + 8, value_at<std::uint64_t>(at)).size();
  }
  return items;
}

std::vector<double> GgufHeader::numbers(const std::string& key) const {
  std::vector<double> items;
  if (const List* found = list(key, false)) {
    with_number_type(static_cast<GgufValue>(found->type), [&]<class T>(T) {
      for (Dim i = 0; i < found->count; ++i) {
        items.push_back(static_cast<double>(value_at<T>(&bytes_[found->start + i * sizeof(T)])));
      }
    });
  }
  return items;
}

bool is_gguf(const InputFile& file) {
  const std::string start = file.read(0, std::min<Dim>(file.size(), 9));
  // `save` writes safetensors under any name.
  return start.starts_with(gguf_magic) || (file.path().ends_with(".gguf") && !start.ends_with('{'));
}

bool is_gguf_file(const std::string& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent) && is_gguf(InputFile(path));
}

}  // namespace reel::detail
