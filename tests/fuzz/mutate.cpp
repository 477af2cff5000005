#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>
#include <random>

#include "files.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace reel::fuzz {
namespace {

using Json = nlohmann::json;
using Random = std::minstd_rand;

std::string mutate_bytes(std::string bytes) {
  const std::size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

Json& any_child(Json& parent, Random& random) {
  return *std::next(parent.begin(), static_cast<std::ptrdiff_t>(random() % parent.size()));
}

/// By a walk from the root, so that a setting is as likely as a whole vocabulary.
Json& any_node(Json& node, Random& random) {
  if (!node.is_structured() || node.empty() || random() % 6 == 0) return node;
  return any_node(any_child(node, random), random);
}

std::string mutate_json(const std::string& text, Random& random) {
  static Json awkward = Json::parse(R"([null, true, false, 0, 1, 2, 3, -1, 0.5, 1e-320, 1e308, 255,
      65536, 2147483647, 2147483648, 4294967296, 9223372036854775807, 18446744073709551615,
      -9223372036854775808, "", " ", "\u0000", "\u00e9", [], [[]], [0], [""], {}])");
  constexpr std::ptrdiff_t most_brackets = 2000;
  const auto brackets =
      std::count_if(text.begin(), text.end(), [](char c) { return c == '[' || c == '{'; });
  // Copying and printing recurse, as deep as the text nests.
  if (brackets > most_brackets) return mutate_bytes(text);
  Json root = Json::parse(text, nullptr, false);
  if (!root.is_structured() || random() % 8 == 0) return mutate_bytes(text);

  Json& node = any_node(root, random);
  const auto choice = random() % 4;
  if (choice == 0) {
    node = Json(any_node(root, random));
  } else if (choice > 1 && node.is_string()) {
    node = mutate_json(node.get<std::string>(), random);
  } else if (choice > 1 && node.is_structured() && !node.empty()) {
    const auto child = std::next(node.begin(), static_cast<std::ptrdiff_t>(random() % node.size()));
    if (choice == 2) {
      node.erase(child);
    } else if (node.is_array()) {
      node.push_back(Json(*child));
    } else {
      node.emplace(mutate_bytes(child.key()), Json(*child));
    }
  } else {
    node = any_child(awkward, random);
  }
  return root.dump(-1, ' ', false, Json::error_handler_t::ignore);
}

std::string mutate_safetensors(const std::string& bytes, Random& random) {
  std::uint64_t length = 0;
  if (bytes.size() < sizeof length || random() % 4 == 0) return mutate_bytes(bytes);
  std::memcpy(&length, bytes.data(), sizeof length);
  if (length > bytes.size() - sizeof length) return mutate_bytes(bytes);
  const std::string header = mutate_json(bytes.substr(sizeof length, length), random);
  const std::string data = bytes.substr(sizeof length + length);
  length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

}  // namespace

std::string mutate(std::string_view input, unsigned seed) {
  Random random(seed);
  Files files = unpack(input);
  if (files.empty() || random() % 32 == 0) return mutate_bytes(std::string(input));
  auto& [name, bytes] =
      *std::next(files.begin(), static_cast<std::ptrdiff_t>(random() % files.size()));
  bytes = name.ends_with(".safetensors") ? mutate_safetensors(bytes, random)
                                         : mutate_json(bytes, random);
  return pack(files);
}

}  // namespace reel::fuzz
