#include <algorithm>
#include <charconv>

#include "core/require.hpp"
#include "text/templates/syntax.hpp"
#include "text/unicode.hpp"

namespace reel::detail::jinja {
namespace {

bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) {
  return is_ascii_digit(c) || c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

class Lexer {
 public:
  using Kind = Lexeme::Kind;

  explicit Lexer(std::string_view source)
      : source_(replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n")) {
    if (source_.ends_with('\n')) source_.pop_back();
    rest_ = source_;
  }

  std::vector<Lexeme> run() && {
    while (!rest_.empty()) {
      const std::size_t start = next_tag();
      take_data(start);
      if (rest_.empty()) break;
      const char kind = rest_[1];
      skip(rest_.substr(2).starts_with('-') || rest_.substr(2).starts_with('+') ? 3 : 2);
      kind == '#' ? take_comment() : take_tag(kind == '%');
    }
    add(Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  void add(Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  void skip(std::size_t count) {
    line_ += static_cast<int>(std::count(rest_.begin(), rest_.begin() + count, '\n'));
    rest_.remove_prefix(count);
  }

  void skip_spaces() { skip(rest_.size() - without_first_spaces(rest_).size()); }

  std::size_t next_tag() const {
    for (std::size_t at = rest_.find('{'); at < rest_.size() - 1; at = rest_.find('{', at + 1)) {
      if (std::string_view("{%#").find(rest_[at + 1]) != std::string_view::npos) return at;
    }
    return rest_.size();
  }

  /// A tag with a minus takes the white space before it, and a block's or a comment's the indent.
  void take_data(std::size_t count) {
    std::string_view data = rest_.substr(0, count);
    const std::string_view tag = rest_.substr(count, 3);
    const std::string_view trimmed = without_last_spaces(data);
    if (tag.ends_with('-') && tag.size() == 3) {
      data = trimmed;
    } else if (tag.size() == 3 && tag[1] != '{' && tag[2] != '+') {
      const std::size_t line_start = data.rfind('\n') + 1;
      const bool starts_line =
          line_start > 0 || rest_.data() == source_.data() || *(rest_.data() - 1) == '\n';
      if (starts_line && trimmed.size() <= line_start) data = data.substr(0, line_start);
    }
    if (!data.empty()) add(Kind::data, data);
    skip(count);
  }

  /// After a tag's end, whose last sign before the braces was `sign`.
  void trim_after(char sign, bool is_block) {
    if (sign == '-') return skip_spaces();
    if (is_block && sign != '+' && rest_.starts_with('\n')) skip(1);
  }

  void take_comment() {
    const std::size_t end = rest_.find("#}");
    require(end != std::string_view::npos, "line {}: a comment has no end", line_);
    const char sign = end > 0 ? rest_[end - 1] : ' ';
    skip(end + 2);
    trim_after(sign, true);
  }

  void take_tag(bool is_block) {
    add(is_block ? Kind::block : Kind::output, "");
    const std::string_view closing = is_block ? "%}" : "}}";
    for (int braces = 0;;) {
      skip_spaces();
      require(!rest_.empty(), "line {}: a tag has no end", line_);
      const char first = rest_[0];
      const std::size_t signs = first == '-' || (first == '+' && is_block) ? 1 : 0;
      if (braces == 0 && rest_.substr(signs).starts_with(closing)) {
        add(Kind::close, closing);
        skip(signs + 2);
        return trim_after(first, is_block);
      }
      if (first == '"' || first == '\'') {
        take_string();
      } else if (is_in_name(first)) {
        take_word();
      } else {
        braces += first == '{' ? 1 : first == '}' && braces > 0 ? -1 : 0;
        take_sign();
      }
    }
  }

  void take_word() {
    std::size_t length = std::find_if_not(rest_.begin(), rest_.end(), is_in_name) - rest_.begin();
    const bool is_number = is_ascii_digit(rest_[0]);
    // After a dot, a number is an index.
    if (double ignored = 0; is_number && lexemes_.back().text != ".") {
      const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), ignored).ptr;
      length = end - rest_.data() - (end[-1] == '.' ? 1 : 0);
    }
    add(is_number ? Kind::number : Kind::name, rest_.substr(0, length));
    skip(length);
  }

  void take_sign() {
    for (const std::string_view sign : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (!rest_.starts_with(sign)) continue;
      add(Kind::sign, sign);
      return skip(2);
    }
    const std::size_t size = first_character(rest_).size;
    add(Kind::sign, rest_.substr(0, size));
    skip(size);
  }

  /// Returns the length of the escape at `at`, which is behind its backslash.
  std::size_t add_escaped(std::size_t at, std::string& text) const {
    constexpr std::string_view letters = "abfnrtv0\\'\"";
    constexpr std::string_view meanings("\a\b\f\n\r\t\v\0\\'\"", letters.size());
    const char letter = rest_[at];
    if (const std::size_t known = letters.find(letter); known != std::string_view::npos) {
      text += meanings[known];
      return 1;
    }
    const std::size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (digits == 0) {
      if (letter != '\n') text += {'\\', letter};
      return 1;
    }
    const std::string_view hex = rest_.substr(at + 1, digits);
    std::uint32_t code = 0;
    const char* end = std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr;
    require(end - hex.data() == static_cast<std::ptrdiff_t>(digits) && code < 0x110000 &&
                code >> 11 != 0x1B,
            "line {}: a string has an escape that is no character", line_);
    append_utf8(text, code);
    return 1 + digits;
  }

  void take_string() {
    std::string text;
    std::size_t at = 1;
    while (at < rest_.size() && rest_[at] != rest_[0]) {
      const char c = rest_[at++];
      if (c != '\\') text += c;
      if (c == '\\' && at < rest_.size()) at += add_escaped(at, text);
    }
    require(at < rest_.size(), "line {}: a string has no end", line_);
    add(Kind::string, text);
    skip(at + 1);
  }

  std::string source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(source).run(); }

}  // namespace reel::detail::jinja
