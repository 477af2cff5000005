#include "text/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>

#include "core/require.hpp"

namespace reel::detail {
namespace {

using namespace std::string_view_literals;

// PCRE2's own \s also takes U+180E.
constexpr std::string_view white_space = R"(\t\n\x0B\f\r\x{85}\p{Z})";

bool is_among(char c, std::string_view some) { return some.find(c) != std::string_view::npos; }

/// Rewrites an expression for PCRE2, one element at a time.
class Translator {
 public:
  explicit Translator(std::string_view expression) : rest_(expression) {}

  std::string translate() && {
    while (!rest_.empty()) {
      if (rest_[0] == '\\') {
        take_escape();
      } else if (is_in_class_) {
        // Only Oniguruma nests and intersects classes.
        expect(!rest_.starts_with('[') && !rest_.starts_with("&&"));
        is_in_class_ = rest_[0] != ']';
        copy(1);
      } else {
        take_element();
      }
    }
    return std::move(result_);
  }

 private:
  void expect(bool is_supported) const {
    require(is_supported, "the pattern's syntax at '{:.12}' is not supported", rest_);
  }

  void copy(std::size_t size) {
    result_ += rest_.substr(0, size);
    rest_.remove_prefix(size);
  }

  /// The size of the element that ends with `closer`.
  std::size_t size_through(char closer) const {
    expect(is_among(closer, rest_));
    return rest_.find(closer) + 1;
  }

  void take_escape() {
    expect(rest_.size() > 1);
    const char name = rest_[1];
    if (name == 's' || (name == 'S' && !is_in_class_)) {
      result_ += is_in_class_ ? std::string(white_space)
                              : fmt::format("[{}{}]", name == 'S' ? "^" : "", white_space);
      rest_.remove_prefix(2);
    } else if (name == 'p' || name == 'P') {
      // General categories alone: PCRE2 gives a script's name a wider meaning.
      const std::size_t size = size_through('}');
      expect((size == 5 || size == 6) && rest_[2] == '{' && is_among(rest_[3], "LMNPSZC"));
      copy(size);
    } else {
      expect(is_among(name, R"(dDrntf !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)"));
      copy(2);
    }
  }

  void take_element() {
    if (rest_.starts_with("(?i:")) return take_caseless_words();
    if (rest_.starts_with("(?") || rest_.starts_with("(*")) {
      constexpr std::array groups{"(?:"sv, "(?="sv, "(?!"sv, "(?>"sv, "(?<="sv, "(?<!"sv};
      expect(std::any_of(groups.begin(), groups.end(),
                         [&](std::string_view start) { return rest_.starts_with(start); }));
    }
    if (rest_[0] == '{') {
      // {,n}, {n,m}+ and {n}? differ.
      const std::size_t size = size_through('}');
      expect(rest_.find_first_not_of("0123456789,", 1) == size - 1 && rest_[1] != ',' &&
             (size == rest_.size() || !is_among(rest_[size], "+?")));
    }
    // Oniguruma's anchors match at every line.
    expect(!is_among(rest_[0], "^$") && !rest_.starts_with("[]") && !rest_.starts_with("[^]"));
    is_in_class_ = rest_[0] == '[';
    copy(1);
  }

  /// Only Oniguruma lets one character, such as ß, match several letters.
  void take_caseless_words() {
    const std::size_t size = size_through(')');
    const std::string_view words = rest_.substr(4, size - 5);
    expect(words.find_first_not_of("abcdefghijklmnopqrstuvwxyz'|") == std::string_view::npos);
    for (const std::string_view ligature : {"ss", "st", "ff", "fi", "fl"}) {
      expect(words.find(ligature) == std::string_view::npos);
    }
    copy(size);
  }

  std::string_view rest_;
  std::string result_;
  bool is_in_class_ = false;
};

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

PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

Pattern::Pattern(std::string_view expression) {
  const std::string source = "(*LF)" + Translator(expression).translate();
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(bytes_of(source), source.size(), PCRE2_UTF | PCRE2_UCP, &error,
                                   &offset, nullptr);
  if (code == nullptr) refuse("the pattern '{:.200}' is wrong: {}", expression, explain(error));
  code_ = owned(code, pcre2_code_free);
  std::uint32_t may_be_empty = 0;
  pcre2_pattern_info(code, PCRE2_INFO_MATCHEMPTY, &may_be_empty);
  require(may_be_empty == 0, "the pattern '{:.200}' may match no text, which is not supported",
          expression);
  // Where this fails, PCRE2 interprets the pattern.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

void Pattern::split(std::string_view text, FunctionRef<void(std::string_view)> sink) const {
  thread_local const auto match = owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  thread_local const auto context =
      owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  // Enough to backtrack over the whole text a few times, but not for ever.
  const auto steps = std::min<std::size_t>(1'000'000 + 16 * text.size(), UINT32_MAX);
  const PCRE2_SIZE* range = pcre2_get_ovector_pointer(match.get());

  std::size_t done = 0;
  while (done < text.size()) {
    // The sink may have run another pattern.
    pcre2_set_match_limit(context.get(), steps);
    const int result =
        pcre2_match(static_cast<pcre2_code*>(code_.get()), bytes_of(text), text.size(), done,
                    PCRE2_NO_UTF_CHECK, match.get(), context.get());
    if (result == PCRE2_ERROR_NOMATCH) return sink(text.substr(done));
    if (result < 0) refuse("the tokenizer's pattern gave up on this text: {}", explain(result));
    const std::size_t start = range[0];
    const std::size_t end = range[1];
    if (start > done) sink(text.substr(done, start - done));
    sink(text.substr(start, end - start));
    done = end;
  }
}

}  // namespace reel::detail
