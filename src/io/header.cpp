#include "io/header.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/require.hpp"
#include "core/view.hpp"

namespace reel::detail {
namespace {

using Json = nlohmann::json;

constexpr Dim length_bytes = 8;
constexpr std::uint64_t longest_header = 100'000'000;
constexpr Dim longest_list = 1000;
constexpr const char* quantized_prefix = "reel.dtype.";
constexpr const char* metadata_key = "__metadata__";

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

std::optional<DType> dtype_named(std::string_view safetensors_name) {
  for (const DTypeTraits& row : dtype_table) {
    if (row.safetensors_name == safetensors_name) return row.dtype;
  }
  return std::nullopt;
}

void store_quantized_as_bytes(Header& header) {
  for (StoredTensor& tensor : header.tensors) {
    const DType dtype = dtype_named(tensor.dtype).value_or(DType::u8);
    if (!is_quantized(dtype)) continue;
    header.metadata[quantized_prefix + tensor.name] = std::exchange(tensor.dtype, "U8");
    tensor.shape[-1] = size_of(dtype, tensor.shape[-1]);
  }
}

void restore_quantized(Header& header, const std::string& path) {
  for (StoredTensor& tensor : header.tensors) {
    const auto found = header.metadata.find(quantized_prefix + tensor.name);
    if (found == header.metadata.end()) continue;
    const DTypeTraits& row = traits_of(dtype_named(found->second).value_or(DType::u8));
    require(row.block > 1 && tensor.dtype == "U8" && !tensor.shape.empty() &&
                tensor.shape[-1] % row.bytes == 0 && tensor.shape[-1] < Dim{1} << 40 &&
                tensor.shape.first(-1).numel() < Dim{1} << 40,
            "'{}' is damaged: '{}', {} {}, cannot hold blocks of {}", path, tensor.name,
            tensor.dtype, tensor.shape, found->second);
    tensor.dtype = found->second;
    tensor.shape[-1] = tensor.shape[-1] / row.bytes * row.block;
  }
}

std::string encode_header(const Header& header) {
  Json entries = {{metadata_key, header.metadata}};
  for (const StoredTensor& tensor : header.tensors) {
    require(tensor.name != metadata_key, "no tensor may be named '{}'", metadata_key);
    entries[tensor.name] = {{"dtype", tensor.dtype},
                            {"shape", std::vector<Dim>(tensor.shape.begin(), tensor.shape.end())},
                            {"data_offsets", {tensor.begin, tensor.end}}};
  }
  std::string text;
  try {
    text = entries.dump();
  } catch (const Json::type_error&) {
    refuse("names and metadata must be UTF-8; store other bytes in a tensor");
  }
  const auto length = static_cast<std::uint64_t>(round_up(std::ssize(text), length_bytes));
  require(length <= longest_header, "names and metadata take {} bytes, over the limit of {}",
          length, longest_header);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

Header read_header(const InputFile& file) { return HeaderReader(file).read(); }

}  // namespace reel::detail
