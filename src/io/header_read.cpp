#include <algorithm>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/require.hpp"
#include "core/view.hpp"
#include "io/header.hpp"

namespace reel::detail {
namespace {

using Json = nlohmann::json;

constexpr Dim longest_list = 1000;

/// What other files that are often taken for safetensors start with.
std::string_view likely_format(std::string_view start) {
  if (start.starts_with("PK\3\4")) return "; it looks like a zip archive, as torch.save writes";
  if (start == "version ") return "; it looks like a Git LFS pointer, so run git lfs pull";
  return "";
}

class HeaderReader {
 public:
  explicit HeaderReader(const InputFile& file) : file_(file) {}

  Header read() && {
    const Dim size = file_.size();
    expect(size >= length_bytes, "it has only {} bytes", size);
    const std::string start = file_.read(0, length_bytes);
    std::uint64_t length = 0;
    std::memcpy(&length, start.data(), sizeof length);
    expect(length <= longest_header, "its header claims {} bytes, over the limit of {}{}", length,
           longest_header, likely_format(start));
    header_.data_start = length_bytes + static_cast<Dim>(length);
    expect(header_.data_start <= size, "it ends after {} bytes, within its header of {}", size,
           length);

    parse(file_.read(length_bytes, static_cast<Dim>(length)));
    check_ranges(size - header_.data_start);
    std::sort(header_.tensors.begin(), header_.tensors.end(),
              [](const auto& a, const auto& b) { return a.name < b.name; });
    return std::move(header_);
  }

 private:
  template <class... Args>
  void expect(bool condition, Message<Args...> fault, const Args&... args) const {
    if (condition) return;
    refuse("'{}' is damaged or not a safetensors file: {}", file_.path(),
           fmt::format(fault, shown(args)...));
  }

  // Entries are taken as they are parsed, since a finished JSON object would hide a repeated name.
  void parse(const std::string& text) {
    using Event = Json::parse_event_t;
    std::string name;
    std::set<std::string> names;
    std::set<std::string> fields;
    Dim listed = 0;
    const auto on_event = [&](int depth, Event event, Json& parsed) {
      const bool opens = event == Event::object_start || event == Event::array_start;
      expect(depth > 0 || event == Event::object_start || event == Event::object_end,
             "its header is not a JSON object");
      expect(depth <= 2 || !opens, "the entry '{}' is nested too deeply", name);
      // Parsed, a list takes many times the bytes of its text.
      listed = depth > 2 ? listed + 1 : 0;
      expect(listed <= longest_list,
             "'{}' has a list of over {} items, and reel has a limit of {} axes", name,
             longest_list, Shape::max_rank);
      if (event == Event::key && depth <= 2) {
        const auto key = parsed.get<std::string>();
        expect((depth == 1 ? names : fields).insert(key).second, "'{}' is named twice", key);
        if (depth == 1) name = key;
      } else if (depth == 1 && !opens) {
        name == metadata_key ? take_metadata(parsed) : take_tensor(name, parsed);
        fields.clear();
        return event == Event::value;
      }
      return true;
    };
    // The parser would take a zero byte for the end of the text.
    expect(text.find('\0') == std::string::npos && Json::accept(text), "its header is not JSON");
    const Json emptied = Json::parse(text, on_event);
  }

  void take_metadata(const Json& entry) {
    expect(entry.is_object() || entry.is_null(), "its metadata is not an object");
    for (const auto& item : entry.items()) {
      expect(item.value().is_string(), "the metadata '{}' is not a string", item.key());
      header_.metadata.emplace(item.key(), item.value().get<std::string>());
    }
  }

  std::vector<Dim> sizes(const std::string& name, const Json& entry, const char* field) const {
    const auto is_size = [](const Json& value) {
      return value.is_number_unsigned() &&
             value.get<std::uint64_t>() <= std::uint64_t{std::numeric_limits<Dim>::max()};
    };
    const auto list = entry.find(field);
    expect(
        list != entry.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_size),
        "'{}' needs a list of whole numbers as its {}", name, field);
    return list->get<std::vector<Dim>>();
  }

  void take_tensor(const std::string& name, const Json& entry) {
    expect(entry.contains("dtype") && entry["dtype"].is_string(), "'{}' has no dtype", name);
    const std::vector<Dim> shape = sizes(name, entry, "shape");
    const std::vector<Dim> offsets = sizes(name, entry, "data_offsets");
    expect(offsets.size() == 2 && offsets[0] <= offsets[1],
           "the data_offsets of '{}' are not a start and an end", name);
    require(std::ssize(shape) <= Shape::max_rank,
            "'{}' in '{}' has {} axes, over reel's limit of {}", name, file_.path(), shape.size(),
            Shape::max_rank);
    header_.tensors.push_back({name, entry["dtype"], shape, offsets[0], offsets[1]});
    check_size(header_.tensors.back());
  }

  void check_size(const StoredTensor& tensor) const {
    const std::optional<DType> dtype = dtype_named(tensor.dtype);
    if (!dtype) return;
    expect(!is_quantized(*dtype), "'{}' is {}, which that format does not have", tensor.name,
           tensor.dtype);
    // An empty tensor has strides too, so its other sizes must not overflow either.
    Dim bytes = size_of(*dtype);
    for (const Dim size : tensor.shape) {
      expect(!__builtin_mul_overflow(bytes, std::max<Dim>(size, 1), &bytes),
             "the shape {} of '{}' is too large", tensor.shape, tensor.name);
    }
    if (tensor.shape.numel() == 0) bytes = 0;
    expect(bytes == tensor.end - tensor.begin, "'{}', {} {}, needs {} bytes but has {}",
           tensor.name, tensor.dtype, tensor.shape, bytes, tensor.end - tensor.begin);
  }

  void check_ranges(Dim data_bytes) {
    std::sort(header_.tensors.begin(), header_.tensors.end(), [](const auto& a, const auto& b) {
      return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
    });
    Dim end = 0;
    for (const StoredTensor& tensor : header_.tensors) {
      expect(tensor.begin == end, "the data of '{}' starts at {} instead of {}", tensor.name,
             tensor.begin, end);
      end = tensor.end;
    }
    expect(end == data_bytes, "its tensors need {} bytes, but {} follow the header", end,
           data_bytes);
  }

  const InputFile& file_;
  Header header_;
};

}  // namespace

Header read_header(const InputFile& file) { return HeaderReader(file).read(); }

}  // namespace reel::detail
