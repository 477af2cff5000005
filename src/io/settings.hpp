#pragma once

#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "reel/shape.hpp"

namespace reel::detail {

/// A JSON object of settings. Each error names the file and the key. Null counts as absent.
class Settings {
 public:
  static Settings read(const std::string& path);
  /// `path` names the source of `json` in errors.
  static Settings of(nlohmann::json json, std::string path);

  const std::string& path() const { return path_; }
  std::vector<std::string> keys() const;
  bool has(const std::string& key) const;
  bool is_null(const std::string& key) const;
  bool is_text(const std::string& key) const;
  /// Present, and not false, zero or empty.
  bool is_on(const std::string& key) const;

  /// A whole number from `least` to 2^31.
  Dim size(const std::string& key, Dim fallback, Dim least = 1) const;
  /// At least 0.
  double number(const std::string& key, double fallback) const;
  double probability(const std::string& key, double fallback) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, const std::string& fallback = "") const;
  // Each is a list, or one value alone.
  std::vector<Dim> ids(const std::string& key) const;
  std::vector<std::string> texts(const std::string& key) const;
  /// Empty if it is absent.
  Settings object(const std::string& key) const;
  /// A list of objects, which is empty if it is absent.
  std::vector<Settings> objects(const std::string& key) const;

  void require_keys(std::initializer_list<const char*> keys) const;
  /// Throws "'<path>' has <key> = <value>, <reason>" unless `condition` holds.
  void expect(bool condition, const std::string& key, std::string_view reason) const;
  [[noreturn]] void reject(const std::string& key, std::string_view reason) const;
  /// Throws that reel does not support the value, and what it does support.
  [[noreturn]] void unsupported(const std::string& key, std::string_view supported) const;
  void expect_supported(bool condition, const std::string& key) const;
  void expect_off(std::initializer_list<const char*> keys) const;

  const nlohmann::json& json() const { return *json_; }
  /// Null if it is absent.
  const nlohmann::json& at(const std::string& key) const;

 private:
  Settings(std::shared_ptr<const nlohmann::json> json, std::string path, std::string prefix);

  std::shared_ptr<const nlohmann::json> json_;
  std::string path_;
  /// The keys that lead to this object, each with a dot.
  std::string prefix_;
};

}  // namespace reel::detail
