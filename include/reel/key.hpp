#pragma once

#include <cstdint>
#include <string_view>

namespace reel {

/// The seed of a Philox4x32-10 stream. There is no global generator: the same key always gives
/// the same numbers, so fold in whatever should make two draws differ.
class Key {
 public:
  explicit constexpr Key(std::uint64_t seed) : bits_(seed) {}

  /// An independent key for each number, such as a step.
  [[nodiscard]] Key fold(std::int64_t number) const;
  /// An independent key for each name.
  [[nodiscard]] Key fold(std::string_view name) const;

  /// `Key(key.bits()) == key`, which is how to store one.
  constexpr std::uint64_t bits() const { return bits_; }

  friend bool operator==(Key, Key) = default;

 private:
  std::uint64_t bits_;
};

}  // namespace reel
