#include "io/settings.hpp"

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "io/json.hpp"

namespace reel::detail {
namespace {

/// No product of two sizes overflows.
constexpr Dim largest_size = Dim{1} << 31;

bool is_size(const Json& value, Dim least) {
  return value.is_number_integer() && value.get<std::uint64_t>() <= std::uint64_t{largest_size} &&
         value.get<Dim>() >= least;
}

std::string abridged(const Json& value) {
  constexpr std::size_t longest = 120;
  const std::string text = value.dump(-1, ' ', true);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

}  // namespace

Settings::Settings(std::shared_ptr<const Json> json, std::string path, std::string prefix)
    : json_(std::move(json)), path_(std::move(path)), prefix_(std::move(prefix)) {}

Settings Settings::read(const std::string& path) { return of(read_json(path), path); }

Settings Settings::of(Json json, std::string path) {
  require(json.is_object(), "'{}' is not a JSON object", path);
  return {std::make_shared<const Json>(std::move(json)), std::move(path), ""};
}

const Json& Settings::at(const std::string& key) const {
  const Json& absent = per_process([] { return Json(); });
  const auto found = json_->find(key);
  return found != json_->end() ? *found : absent;
}

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : json_->items()) keys.push_back(item.key());
  return keys;
}

bool Settings::has(const std::string& key) const { return !at(key).is_null(); }

bool Settings::is_null(const std::string& key) const { return json_->contains(key) && !has(key); }

bool Settings::is_text(const std::string& key) const { return at(key).is_string(); }

bool Settings::is_on(const std::string& key) const {
  const Json& value = at(key);
  return !value.empty() && value != Json(false) && value != Json(0) && value != Json("");
}

Dim Settings::size(const std::string& key, Dim fallback, Dim least) const {
  if (!has(key)) return fallback;
  expect(is_size(at(key), least), key,
         fmt::format("which is not a whole number from {} to {}", least, largest_size));
  return at(key).get<Dim>();
}

double Settings::number(const std::string& key, double fallback) const {
  if (!has(key)) return fallback;
  expect(at(key).is_number() && at(key).get<double>() >= 0, key,
         "which is not a number of at least 0");
  return at(key).get<double>();
}

double Settings::probability(const std::string& key, double fallback) const {
  const double p = number(key, fallback);
  expect(p <= 1, key, "which is not a probability");
  return p;
}

bool Settings::flag(const std::string& key, bool fallback) const {
  if (!has(key)) return fallback;
  expect(at(key).is_boolean(), key, "which is neither true nor false");
  return at(key).get<bool>();
}

std::string Settings::text(const std::string& key, const std::string& fallback) const {
  if (!has(key)) return fallback;
  expect(at(key).is_string(), key, "which is not a string");
  return at(key).get<std::string>();
}

// Iterating over a lone value visits it, and over null nothing.
std::vector<Dim> Settings::ids(const std::string& key) const {
  std::vector<Dim> ids;
  for (const Json& value : at(key)) {
    expect(!at(key).is_object() && is_size(value, 0), key,
           "which is not a token or a list of them");
    ids.push_back(value.get<Dim>());
  }
  return ids;
}

std::vector<std::string> Settings::texts(const std::string& key) const {
  std::vector<std::string> texts;
  for (const Json& value : at(key)) {
    expect(!at(key).is_object() && value.is_string(), key, "which is not a list of strings");
    texts.push_back(value.get<std::string>());
  }
  return texts;
}

Settings Settings::object(const std::string& key) const {
  expect(!has(key) || at(key).is_object(), key, "which is not an object");
  return {std::shared_ptr<const Json>(json_, &at(key)), path_, prefix_ + key + "."};
}

std::vector<Settings> Settings::objects(const std::string& key) const {
  expect(!has(key) || at(key).is_array(), key, "which is not a list");
  std::vector<Settings> objects;
  for (const Json& value : at(key)) {
    const std::string name = fmt::format("{}{}[{}]", prefix_, key, objects.size());
    if (!value.is_object()) {
      refuse("'{}' has {} = {}, which is not an object", path_, name, abridged(value));
    }
    objects.push_back({std::shared_ptr<const Json>(json_, &value), path_, name + "."});
  }
  return objects;
}

void Settings::require_keys(std::initializer_list<const char*> keys) const {
  for (const char* key : keys) require(has(key), "'{}' has no {}{}", path_, prefix_, key);
}

void Settings::expect(bool condition, const std::string& key, std::string_view reason) const {
  if (!condition) reject(key, reason);
}

void Settings::reject(const std::string& key, std::string_view reason) const {
  refuse("'{}' has {}{:.120} = {}, {}", path_, prefix_, key, abridged(at(key)), reason);
}

void Settings::unsupported(const std::string& key, std::string_view supported) const {
  reject(key, fmt::format("which reel does not support; it supports {}", supported));
}

void Settings::expect_supported(bool condition, const std::string& key) const {
  expect(condition, key, "which reel does not support");
}

void Settings::expect_off(std::initializer_list<const char*> keys) const {
  for (const char* key : keys) expect_supported(!is_on(key), key);
}

}  // namespace reel::detail
