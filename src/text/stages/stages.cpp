#include "text/stages/stages.hpp"

#include "core/require.hpp"
#include "io/json.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

constexpr std::size_t most_steps = 16;
constexpr std::size_t longest_step_text = 256;

void flatten_steps(const Settings& stage, const char* list, std::vector<Settings>& steps) {
  stage.require_keys({"type"});
  if (stage.text("type") == "Sequence") {
    stage.require_keys({list});
    for (const Settings& step : stage.objects(list)) flatten_steps(step, list, steps);
    return;
  }
  stage.expect(steps.size() < most_steps, "type", "which is over the limit of 16 steps in a stage");
  steps.push_back(stage);
}

}  // namespace

std::vector<Settings> steps_of(const Settings& document, const char* stage, const char* list) {
  std::vector<Settings> steps;
  if (document.has(stage)) flatten_steps(document.object(stage), list, steps);
  return steps;
}

TokenId as_id(const Json& value, const Settings& settings, const std::string& key) {
  settings.expect(value.is_number_integer() && value.get<std::uint64_t>() <= largest_id, key,
                  "and an id must be a whole number from 0 to 1000000000");
  return value.get<TokenId>();
}

std::string short_text(const Settings& step, const char* key,
                       const std::optional<std::string>& fallback) {
  if (!fallback) step.require_keys({key});
  std::string text = step.text(key, fallback.value_or(""));
  step.expect(text.size() <= longest_step_text, key, "which is over the limit of 256 bytes");
  return text;
}

std::string one_character(const Settings& step, const char* key) {
  std::string text = short_text(step, key);
  step.expect(!text.empty() && first_character(text).size == text.size(), key,
              "which is not one character");
  return text;
}

Pattern read_pattern(const Settings& step) {
  const Settings pattern = step.object("pattern");
  if (pattern.has("String")) return Pattern::literal(pattern.text("String"));
  step.expect(pattern.has("Regex"), "pattern", "which is neither a String nor a Regex");
  const std::string expression = pattern.text("Regex");
  try {
    return Pattern(expression);
  } catch (const Error& error) {
    pattern.reject("Regex", fmt::format("and {}", error.reason()));
  }
}

PrependScheme read_prepend_scheme(const Settings& metaspace) {
  if (!metaspace.flag("add_prefix_space", true)) return PrependScheme::never;
  const std::string scheme = metaspace.text("prepend_scheme", "always");
  if (scheme == "always") return PrependScheme::always;
  if (scheme == "first") return PrependScheme::first;
  if (scheme != "never") metaspace.unsupported("prepend_scheme", "always, first, never");
  return PrependScheme::never;
}

}  // namespace reel::detail
