#pragma once

#include <string>
#include <vector>

#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel::nn::detail {

/// The ways in which stored tensors differ from those that a model needs.
class Mismatches {
 public:
  void add_missing(const std::string& name) { missing_.push_back("'" + name + "'"); }
  void add_extra(const std::string& name) { extra_.push_back("'" + name + "'"); }
  void compare(const std::string& name, const Shape& found, const Shape& wanted) {
    if (found == wanted) return;
    misshapen_.push_back("'" + name + "' (" + to_string(found) + ", not " + to_string(wanted) +
                         ")");
  }

  /// If there are any, throws `opening` and the first few of each kind.
  void require_none(const std::string& opening) const {
    const std::string lists =
        listed("missing", missing_) + listed("extra", extra_) + listed("misshapen", misshapen_);
    if (!lists.empty()) fail(opening + lists);
  }

 private:
  static std::string listed(const std::string& kind, const std::vector<std::string>& names) {
    constexpr std::size_t most_shown = 12;
    std::string list;
    for (std::size_t i = 0; i < names.size() && i < most_shown; ++i) {
      list += (i == 0 ? "; " + kind + ": " : ", ") + names[i];
    }
    if (names.size() <= most_shown) return list;
    return list + " and " + std::to_string(names.size() - most_shown) + " more";
  }

  std::vector<std::string> missing_, extra_, misshapen_;
};

}  // namespace reel::nn::detail
