#include "media/preprocessor_config.hpp"

#include <algorithm>
#include <array>

#include "core/require.hpp"
#include "io/folders.hpp"

namespace reel::detail {

Settings read_preprocessor_config(const std::string& folder) {
  const std::filesystem::path snapshot = snapshot_of(folder);
  // A processor of transformers 5 saves its parts inside a file of its own.
  std::error_code absent;
  if (std::filesystem::exists(snapshot / "processor_config.json", absent)) {
    const Settings whole = Settings::read(snapshot / "processor_config.json");
    for (const char* part : {"feature_extractor", "image_processor"}) {
      if (whole.has(part)) return whole.object(part);
    }
  }
  return Settings::read(snapshot / "preprocessor_config.json");
}

void expect_only(const Settings& config, std::initializer_list<std::string_view> known) {
  constexpr auto without_effect = std::to_array<std::string_view>(
      {"device", "disable_grouping", "feature_extractor_type", "processor_class",
       "return_attention_mask", "return_tensors", "transformers_version"});
  for (const std::string& key : config.keys()) {
    const bool is_known = key.starts_with('_') || std::ranges::count(known, key) > 0 ||
                          std::ranges::count(without_effect, key) > 0;
    config.expect_supported(is_known || !config.is_on(key), key);
  }
}

Dim size_within(const Settings& config, const std::string& key, Dim fallback, Dim least, Dim most) {
  const Dim size = config.size(key, fallback);
  config.expect(size >= least && size <= most, key,
                fmt::format("which is not from {} to {}", least, most));
  return size;
}

}  // namespace reel::detail
