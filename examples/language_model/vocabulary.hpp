#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "reel/shape.hpp"

namespace example {

/// Numbers the characters of a UTF-8 text, which are Unicode code points, in Unicode's order.
class Vocabulary {
 public:
  explicit Vocabulary(std::string_view text);

  reel::Dim size() const { return std::ssize(characters_); }
  const std::vector<std::string>& characters() const { return characters_; }

  /// Throws, naming it, on a character that the text did not have.
  std::vector<reel::Dim> encode(std::string_view text) const;
  std::string decode(const std::vector<reel::Dim>& ids) const;

 private:
  std::vector<std::string> characters_;
};

}  // namespace example
