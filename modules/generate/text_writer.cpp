#include "generate/text_writer.hpp"

#include <utility>

#include "generate/tokens.hpp"
#include "layers/checks.hpp"

namespace reel::nn::detail {
namespace {

/// Where the first stop string in `text` starts, or npos.
std::size_t first_stop(std::string_view text, const std::vector<std::string>& stops) {
  std::size_t first = std::string_view::npos;
  for (const std::string& stop : stops) first = std::min(first, text.find(stop));
  return first;
}

/// Where the longest end of `text` starts that more text could make a stop string.
std::size_t first_possible_stop(std::string_view text, const std::vector<std::string>& stops) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    for (const std::string& stop : stops) {
      if (stop.starts_with(text.substr(at))) return at;
    }
  }
  return text.size();
}

}  // namespace

TextWriter::TextWriter(const Request& request)
    : stop_strings_(request.text.stop_strings),
      stream_(*request.tokenizer, request.text.decode),
      skips_space_(request.options.constraint.has_value()) {
  check_stop_strings(*request.tokenizer, stop_strings_);
  if (!request.text.continues_prompt) return;
  // A token's text may depend on whether it starts the whole text.
  for (const Dim token : request.prompt) stream_.push(token);
}

std::string TextWriter::push(Dim token) {
  try {
    held_ += stream_.push(token);
  } catch (const Error&) {
    // A model's table may have rows past the tokenizer's ids, or in a gap between them.
    return "";
  }
  if (!held_.empty() && std::exchange(skips_space_, false) && held_[0] == ' ') held_.erase(0, 1);
  return release(first_possible_stop(held_, stop_strings_));
}

std::string TextWriter::finish() {
  if (has_stopped_) return "";
  held_ += stream_.finish();
  return release(held_.size());
}

std::string TextWriter::release(std::size_t certain) {
  const std::size_t stop = first_stop(held_, stop_strings_);
  has_stopped_ = stop != std::string::npos;
  std::string piece = held_.substr(0, has_stopped_ ? stop : certain);
  held_.erase(0, piece.size());
  return piece;
}

}  // namespace reel::nn::detail
