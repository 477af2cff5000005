#pragma once

#include <string>
#include <string_view>

#include "core/function_ref.hpp"
#include "io/json.hpp"
#include "text/vocabulary.hpp"

namespace reel::detail {

/// A value in a tokenizer's file, with a name for messages. One that is missing reads as null.
/// Each accessor throws if the value is of another type.
class Setting {
 public:
  /// `value` must outlive this.
  explicit Setting(const Json& value, std::string name = "")
      : value_(&value), name_(std::move(name)) {}

  Setting operator[](const std::string& key) const;
  void for_each(FunctionRef<void(const Setting&)> visit) const;
  void for_each_entry(FunctionRef<void(const std::string&, const Setting&)> visit) const;

  const Json& json() const { return *value_; }
  bool is_null() const { return value_->is_null(); }
  bool flag(bool if_null = false) const;
  const std::string& text() const;
  TokenId id() const;

  /// Unless `condition` holds, throws that the value must be `what`.
  void must_be(bool condition, std::string_view what) const;
  /// Throws that reel does not support the value, and what it does.
  [[noreturn]] void unsupported(std::string_view supported) const;

 private:
  std::string shown() const;

  const Json* value_;
  std::string name_;
};

}  // namespace reel::detail
