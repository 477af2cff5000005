#include "pretrained/name_pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <new>

#include "layers/checks.hpp"

namespace reel::nn::detail {

NamePattern::NamePattern(const std::string& expression, const std::string& path)
    : description_(fmt::format("the pattern '{:.200}' in '{}'", expression, path)) {
  // A name is short, so a pattern that takes this many steps would never end.
  const std::string limited = "(*LIMIT_MATCH=100000)(?:" + expression + ")";
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(limited.data()), limited.size(),
                                   PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error, &offset, nullptr);
  require(code != nullptr, "{} is not a regular expression", description_);
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
}

bool NamePattern::matches(const std::string& name) const {
  pcre2_match_data* match = pcre2_match_data_create(1, nullptr);
  if (match == nullptr) throw std::bad_alloc();
  const int result =
      pcre2_match(static_cast<pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(name.data()),
                  name.size(), 0, 0, match, nullptr);
  pcre2_match_data_free(match);
  require(result >= PCRE2_ERROR_NOMATCH, "{} takes too long on '{}'", description_, name);
  return result >= 0;
}

}  // namespace reel::nn::detail
