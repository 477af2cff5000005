#include "text/stages/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

/// PCRE2 takes a lock of its own to allocate or free compiled code, which a fork must not catch.
constinit std::mutex jit_mutex;
const HeldAcrossFork<jit_mutex> jit_held_across_fork;

std::string explain(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

template <class T>
auto owned(T* made, void (*destroy)(T*)) {
  if (made == nullptr) throw std::bad_alloc();
  return std::unique_ptr<T, void (*)(T*)>(made, destroy);
}

PCRE2_SPTR pcre2_text(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

using ScanSink = FunctionRef<void(std::string_view, bool)>;

void scan_for_literal(std::string_view text, std::string_view literal, ScanSink sink) {
  for (std::size_t start = 0; (start = text.find(literal)) != std::string_view::npos;) {
    if (start > 0) sink(text.substr(0, start), false);
    sink(text.substr(start, literal.size()), true);
    text.remove_prefix(start + literal.size());
  }
  if (!text.empty()) sink(text, false);
}

/// Each search sets these afresh and reads its result at once, so nested scans can share them.
struct MatchBuffers {
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match =
      owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context =
      owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
};

}  // namespace

Pattern::Pattern(std::string_view expression) : Pattern(pcre2(from_oniguruma(expression))) {}

Pattern Pattern::pcre2(std::string_view expression) {
  const std::string source = fmt::format("(*LF){}", expression);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(pcre2_text(source), source.size(), PCRE2_UTF | PCRE2_UCP, &error,
                                   &offset, nullptr);
  if (code == nullptr) refuse("the pattern is wrong: {}", explain(error));
  Pattern pattern;
  pattern.code_ = std::shared_ptr<pcre2_code>(code, [](pcre2_code* unused) {
    const std::lock_guard lock(jit_mutex);
    pcre2_code_free(unused);
  });
  const std::lock_guard lock(jit_mutex);
  pattern.is_jit_compiled_ = pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) == 0;
  return pattern;
}

Pattern Pattern::literal(std::string_view text) {
  if (text.empty()) return pcre2("");
  Pattern pattern;
  pattern.literal_ = text;
  return pattern;
}

void Pattern::scan(std::string_view text, ScanSink sink) const {
  if (code_ == nullptr) return scan_for_literal(text, literal_, sink);
  if (text.empty()) return;
  const auto* code = static_cast<const pcre2_code*>(code_.get());
  const MatchBuffers& buffers = per_thread([] { return MatchBuffers(); });
  pcre2_match_data* match = buffers.match.get();
  pcre2_match_context* context = buffers.context.get();
  const PCRE2_SIZE* range = pcre2_get_ovector_pointer(match);
  // This is enough to backtrack over the whole text a few times, but not for ever.
  const auto steps = std::min<std::size_t>(1'000'000 + 16 * text.size(), UINT32_MAX);

  std::size_t done = 0;
  bool follows_match = false;
  for (std::size_t from = 0; !follows_match || done < text.size();) {
    pcre2_set_match_limit(context, steps);
    int result = is_jit_compiled_
                     ? pcre2_jit_match(code, pcre2_text(text), text.size(), from, 0, match, context)
                     : PCRE2_ERROR_JIT_STACKLIMIT;
    // The interpreter keeps its stack on the heap, where a long run of a group has room.
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) {
      result = pcre2_match(code, pcre2_text(text), text.size(), from,
                           PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT, match, context);
    }
    if (result == PCRE2_ERROR_NOMATCH) return sink(text.substr(done), false);
    if (result < 0) refuse("the pattern gave up on this text: {}", explain(result));
    const std::size_t start = range[0];
    const std::size_t end = range[1];
    // No empty match may touch the match before it.
    if (follows_match && end == done) {
      from += first_character(text.substr(from)).size;
      continue;
    }
    if (start > done) sink(text.substr(done, start - done), false);
    sink(text.substr(start, end - start), true);
    from = done = end;
    follows_match = true;
  }
}

std::string script_class(std::string_view name) {
  // From 10.40, the bare name also takes the characters that several scripts share.
  constexpr bool needs_prefix = PCRE2_MAJOR * 100 + PCRE2_MINOR >= 1040;
  return fmt::format(R"(\p{{{}{}}})", needs_prefix ? "sc=" : "", name);
}

}  // namespace reel::detail
