#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokens.hpp"

namespace reel::detail {

/// A stretch of text on its way through a tokenizer, with what is known of where it came from.
struct Piece {
  /// `part` lies within `text`.
  std::size_t offset_of(std::string_view part) const { return part.data() - text.data(); }

  Piece sub(std::string_view part) const {
    const std::size_t offset = offset_of(part);
    return {part, head - std::min(head, offset), origins != nullptr ? origins + offset : nullptr};
  }

  /// What the bytes `span` of this piece stand for in the user's text. It needs `origins`.
  ByteSpan origin_of(ByteSpan span) const {
    const auto at = [&](std::size_t place) { return origins[std::min(place, text.size() - 1)]; };
    return {at(span.begin).begin, at(span.end - 1).end};
  }

  std::string_view text;
  /// The bytes before this offset stand for the first character of the user's text. Metaspace asks
  /// whether a piece starts with any.
  std::size_t head = 0;
  /// For each byte, the character of the user's text that it stands for. Null unless offsets are
  /// wanted.
  const ByteSpan* origins = nullptr;
};

/// Builds a new text from a piece, left to right, and follows where each part came from. Every step
/// that changes text does so through this. It copies nothing while the text is one kept stretch.
class Rewriter {
 public:
  explicit Rewriter(const Piece& source) : source_(source), kept_(source.text.substr(0, 0)) {}

  /// Appends `part`, which lies within the source.
  void keep(std::string_view part) {
    if (part.empty()) return;
    if (part.data() == kept_.data() + kept_.size()) {
      kept_ = {kept_.data(), kept_.size() + part.size()};
      return;
    }
    copy_kept();
    kept_ = part;
  }

  /// Appends `text`, which stands for the character where `origin` starts within the source. If
  /// `origin` is empty, it stands for the place before that character.
  void insert(std::string_view text, std::string_view origin) {
    if (text.empty()) return;
    copy_kept();
    append(text);
    const Piece from = source_.sub(origin);
    if (from.head > 0) head_ = text_.size();
    if (from.origins == nullptr) return;
    const ByteSpan span = *from.origins;
    origins_.resize(text_.size(), {span.begin, origin.empty() ? span.begin : span.end});
  }

  const Piece& source() const { return source_; }

  /// This lives as long as the Rewriter and its source.
  Piece result() {
    if (text_.empty()) return source_.sub(kept_);
    copy_kept();
    return {text_, head_, source_.origins != nullptr ? origins_.data() : nullptr};
  }

 private:
  void append(std::string_view text) {
    if (text_.empty()) {
      const std::size_t room = source_.text.size() * 3 / 2 + 4;
      text_.reserve(room);
      if (source_.origins != nullptr) origins_.reserve(room);
    }
    text_ += text;
  }

  void copy_kept() {
    if (kept_.empty()) return;
    const Piece from = source_.sub(kept_);
    if (from.head > 0) head_ = text_.size() + std::min(from.head, kept_.size());
    append(kept_);
    if (from.origins != nullptr) {
      origins_.insert(origins_.end(), from.origins, from.origins + kept_.size());
    }
    kept_.remove_prefix(kept_.size());
  }

  Piece source_;
  /// The end of the new text, which is yet to be copied.
  std::string_view kept_;
  std::string text_;
  std::size_t head_ = 0;
  std::vector<ByteSpan> origins_;
};

}  // namespace reel::detail
