#include "text/setting.hpp"

#include "core/require.hpp"

namespace reel::detail {

Setting Setting::operator[](const std::string& key) const {
  static const Json missing;
  must_be(value_->is_object(), "an object");
  const auto found = value_->find(key);
  return Setting(found == value_->end() ? missing : *found,
                 name_.empty() ? key : name_ + "." + key);
}

void Setting::for_each(FunctionRef<void(const Setting&)> visit) const {
  must_be(value_->is_array(), "a list");
  std::size_t index = 0;
  for (const Json& item : *value_) visit(Setting(item, fmt::format("{}[{}]", name_, index++)));
}

void Setting::for_each_entry(FunctionRef<void(const std::string&, const Setting&)> visit) const {
  must_be(value_->is_object(), "an object");
  for (const auto& [key, item] : value_->get_ref<const Json::object_t&>()) {
    visit(key, Setting(item, fmt::format("{}['{:.80}']", name_, key)));
  }
}

bool Setting::flag(bool if_null) const {
  if (is_null()) return if_null;
  must_be(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

const std::string& Setting::text() const {
  must_be(value_->is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

TokenId Setting::id() const {
  must_be(value_->is_number_integer() && *value_ >= 0 && *value_ <= 1'000'000'000,
          "a whole number from 0 to 1000000000");
  return value_->get<TokenId>();
}

void Setting::must_be(bool condition, std::string_view what) const {
  if (condition) return;
  refuse("{} must be {}, but is {}", name_.empty() ? "the JSON" : name_, what, shown());
}

void Setting::unsupported(std::string_view supported) const {
  refuse("{} is {}, which is not supported; reel supports {}", name_, shown(), supported);
}

std::string Setting::shown() const {
  if (is_null()) return "missing";
  const std::string text = value_->dump();
  const std::string start = fmt::format("{:.80}", text);
  return start == text ? text : start + "...";
}

}  // namespace reel::detail
