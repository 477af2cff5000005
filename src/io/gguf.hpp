#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/header.hpp"
#include "io/settings.hpp"

// GGUF, the one-file format of llama.cpp: keys with typed values, and then tensors.
namespace reel::detail {

/// Whether it starts as GGUF does, or is named so.
bool is_gguf(const InputFile& file);
/// False for a folder, and for anything else that is not a regular file.
bool is_gguf_file(const std::string& path);

/// All that comes before the tensors' data.
class GgufHeader {
 public:
  /// Throws unless each tensor lies within the file, apart from the others.
  explicit GgufHeader(const InputFile& file);

  /// The keys, with their dots. A list is null here.
  const Settings& settings() const { return settings_; }
  /// The tensors, with the outermost axis first, and the keys that are no lists as text.
  const Header& contents() const { return contents_; }
  /// Null if there is none of this name.
  const StoredTensor* tensor(std::string_view name) const;

  // The items of a list, or none if it is absent. They throw for a list of the other kind.
  std::vector<std::string_view> texts(const std::string& key) const;
  std::vector<double> numbers(const std::string& key) const;

 private:
  class Reader;
  struct List {
    std::uint32_t type;
    Dim count, start;
  };

  const List* list(const std::string& key, bool of_texts) const;

  std::string bytes_;
  Settings settings_;
  std::map<std::string, List> lists_;
  Header contents_;
};

/// GGUF's number for a dtype, or -1.
int gguf_type_of(DType dtype);

/// Writes the file whole or not at all. Of the values of `keys`, whole numbers become u32, or i32
/// in a list, and other numbers f32.
void write_gguf(const std::string& path, const nlohmann::json& keys, const NamedTensors& tensors);

}  // namespace reel::detail
