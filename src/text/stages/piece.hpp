#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace reel::detail {

/// A stretch of text on its way through a tokenizer, with what is known of where it came from.
struct Piece {
  /// `part` lies within `text`.
  std::size_t offset_of(std::string_view part) const { return part.data() - text.data(); }

  Piece sub(std::string_view part) const { return {part, head - std::min(head, offset_of(part))}; }

  std::string_view text;
  /// The bytes before this offset stand for the first character of the user's text. Metaspace asks
  /// whether a piece starts with any.
  std::size_t head = 0;
};

/// Builds a new text from a piece, left to right, and follows where each part came from. Every step
/// that changes text does so through this.
class Rewriter {
 public:
  explicit Rewriter(const Piece& source) : source_(source) {
    text_.reserve(source.text.size() * 3 / 2);
  }

  /// Appends `part`, which lies within the source.
  void keep(std::string_view part) {
    const std::size_t head = std::min(source_.sub(part).head, part.size());
    if (head > 0) head_ = text_.size() + head;
    text_ += part;
  }

  /// Appends `text`, which stands for the character where `origin` starts within the source.
  void insert(std::string_view text, std::string_view origin) {
    text_ += text;
    if (source_.offset_of(origin) < source_.head) head_ = text_.size();
  }

  const Piece& source() const { return source_; }
  /// This lives as long as the Rewriter.
  Piece result() const { return {text_, head_}; }

 private:
  Piece source_;
  std::string text_;
  std::size_t head_ = 0;
};

}  // namespace reel::detail
