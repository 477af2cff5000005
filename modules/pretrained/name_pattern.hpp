#pragma once

#include <memory>
#include <string>

namespace reel::nn::detail {

/// One of PEFT's regular expressions for modules' names. They are Python's, which PCRE2 reads
/// alike.
class NamePattern {
 public:
  /// `path` is the file that errors name.
  NamePattern(const std::string& expression, const std::string& path);

  /// Whether it matches the whole name.
  bool matches(const std::string& name) const;

 private:
  std::shared_ptr<void> code_;
  std::string description_;
};

}  // namespace reel::nn::detail
