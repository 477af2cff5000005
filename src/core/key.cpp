#include "reel/key.hpp"

#include "core/philox.hpp"

namespace reel {
namespace {

enum Domain : std::uint64_t { number_domain = 1, length_domain = 2, text_domain = 3 };

Key derive(Key key, std::uint64_t value, Domain domain) {
  const detail::PhiloxBlock block = detail::philox(key.bits(), value, domain);
  return Key(detail::join_words(block[0], block[1]));
}

}  // namespace

Key Key::fold(std::int64_t number) const {
  return derive(*this, static_cast<std::uint64_t>(number), number_domain);
}

Key Key::fold(std::string_view name) const {
  Key key = derive(*this, name.size(), length_domain);
  for (std::size_t start = 0; start < name.size(); start += 8) {
    std::uint64_t word = 0;
    for (const char letter : name.substr(start, 8)) {
      word = word << 8 | static_cast<unsigned char>(letter);
    }
    key = derive(key, word, text_domain);
  }
  return key;
}

}  // namespace reel
