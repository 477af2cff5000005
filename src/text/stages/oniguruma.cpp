// A recursive-descent translator from Oniguruma's regular expressions to PCRE2's.
#include <algorithm>
#include <array>
#include <vector>

#include "core/require.hpp"
#include "text/stages/pattern.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

constexpr int deepest_pattern = 16;
constexpr std::size_t longest_pattern = 100'000;

bool is_among(char c, std::string_view some) { return some.find(c) != std::string_view::npos; }

bool has_only(std::string_view text, std::string_view some) {
  return text.find_first_not_of(some) == std::string_view::npos;
}

/// A union of characters. PCRE2's classes neither nest nor intersect, so those become groups.
struct CharacterSet {
  void add(const CharacterSet& other) {
    members += other.members;
    groups.insert(groups.end(), other.groups.begin(), other.groups.end());
  }

  /// An expression for one character of the set.
  std::string expression() const {
    if (groups.empty()) return fmt::format("[{}]", members);
    std::string choices = members.empty() ? "" : fmt::format("[{}]|", members);
    for (const std::string& group : groups) choices += group + "|";
    choices.pop_back();
    return fmt::format("(?:(?={})(?s:.))", choices);
  }

  CharacterSet complement() const {
    if (groups.empty()) return {"", {fmt::format("[^{}]", members)}};
    return {"", {fmt::format("(?:(?!{})(?s:.))", expression())}};
  }

  /// What stands between a class's brackets.
  std::string members;
  std::vector<std::string> groups{};
};

class Translator {
 public:
  explicit Translator(std::string_view expression) : rest_(expression) {}

  std::string translate() && {
    std::string result = take_alternatives(0);
    expect(rest_.empty());
    return result;
  }

 private:
  void expect(bool is_supported) const {
    require(is_supported, "the pattern's syntax at '{:.12}' is not supported", rest_);
  }

  std::string take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }

  bool skip(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  /// What lies between the first `opener` bytes and `closer`.
  std::string_view enclosed(std::size_t opener, char closer) const {
    const std::size_t end = rest_.find(closer, opener);
    expect(end != std::string_view::npos);
    return rest_.substr(opener, end - opener);
  }

  std::string take_alternatives(int depth) {
    expect(depth <= deepest_pattern);
    std::string result;
    while (!rest_.empty() && rest_[0] != ')') {
      result += skip("|") ? "|" : take_repeats(take_atom(depth), depth);
    }
    return result;
  }

  std::string take_atom(int depth) {
    expect(!is_among(rest_[0], "*+?"));
    if (rest_.starts_with("(?i:")) return take_caseless_words();
    if (rest_[0] == '(') return take_group(depth);
    if (rest_[0] == '[') return single(take_class(depth));
    // Oniguruma's anchors match at every line.
    if (is_among(rest_[0], "^$")) return fmt::format("(?m:{})", take(1));
    if (skip(".")) return ".";
    if (rest_.size() > 1 && rest_[0] == '\\' && is_among(rest_[1], "AzZ")) return take(2);
    if (rest_.starts_with("\\b") || rest_.starts_with("\\B")) {
      const bool is_edge = take(2) == "\\b";
      return fmt::format("(?(?<={0})(?{1}{0})|(?{2}{0}))", word_outside_class().expression(),
                         is_edge ? '!' : '=', is_edge ? '=' : '!');
    }
    if (skip("\\w")) return single(word_outside_class());
    if (skip("\\W")) return single(word_outside_class().complement());
    if (starts_with_set()) return single(take_set());
    return take_literal();
  }

  /// Outside a class, Oniguruma takes Latin-1's superscripts and fractions for word characters.
  static CharacterSet word_outside_class() {
    return {fmt::format(R"({}\xB2\xB3\xB9\xBC-\xBE)", word_class)};
  }

  static std::string single(const CharacterSet& set) {
    return set.members.empty() && set.groups.size() == 1 ? set.groups[0] : set.expression();
  }

  std::string take_group(int depth) {
    std::string opener = "(?:";
    if (rest_.starts_with("(?")) {
      constexpr std::array<std::string_view, 6> openers{"(?:", "(?=", "(?!", "(?>", "(?<=", "(?<!"};
      const auto* found = std::find_if(openers.begin(), openers.end(),
                                       [&](std::string_view o) { return rest_.starts_with(o); });
      expect(found != openers.end());
      opener = take(found->size());
    } else {
      skip("(");
    }
    const std::string inside = take_alternatives(depth + 1);
    require(skip(")"), "the pattern is wrong: a parenthesis is not closed");
    return opener + inside + ")";
  }

  /// Only Oniguruma lets one character, such as ß, match several letters.
  std::string take_caseless_words() {
    const std::string words = to_lower_case(enclosed(4, ')'));
    expect(has_only(words, "abcdefghijklmnopqrstuvwxyz'|[]"));
    for (const std::string_view ligature : {"ss", "st", "ff", "fi", "fl", "[[", "[]"}) {
      expect(words.find(ligature) == std::string::npos);
    }
    return take(enclosed(4, ')').size() + 5);
  }

  /// Repeats may be stacked: {n,m}+ is a repeat of a repeat, and {n}? an optional one.
  std::string take_repeats(std::string atom, int depth) {
    for (bool is_first = true; !rest_.empty() && is_among(rest_[0], "*+?{"); is_first = false) {
      expect(++depth <= deepest_pattern + 1);
      if (!is_first) atom = fmt::format("(?:{})", atom);
      if (rest_[0] != '{') {
        atom += take(rest_.size() > 1 && is_among(rest_[1], "?+") ? 2 : 1);
        continue;
      }
      const std::string_view bounds = enclosed(1, '}');
      const auto commas = std::count(bounds.begin(), bounds.end(), ',');
      expect(has_only(bounds, "0123456789,") && commas <= 1 && std::ssize(bounds) > commas);
      atom += fmt::format("{{{}{}}}", bounds[0] == ',' ? "0" : "", bounds);
      take(bounds.size() + 2);
      if (commas == 1 && skip("?")) atom += '?';
    }
    return atom;
  }

  CharacterSet take_class(int depth) {
    expect(depth <= deepest_pattern && !rest_.starts_with("[:"));
    skip("[");
    const bool is_negated = skip("^");
    CharacterSet set = take_union(depth);
    while (skip("&&")) {
      const CharacterSet other = take_union(++depth);
      set = {"", {fmt::format("(?:(?={}){})", set.expression(), other.expression())}};
    }
    require(skip("]"), "the pattern is wrong: a bracket is not closed");
    return is_negated ? set.complement() : set;
  }

  CharacterSet take_union(int depth) {
    const auto ends = [&] { return rest_.empty() || rest_[0] == ']' || rest_.starts_with("&&"); };
    expect(depth <= deepest_pattern && !ends());
    CharacterSet set;
    while (!ends()) {
      if (rest_[0] == '[') {
        set.add(take_class(depth + 1));
      } else if (starts_with_set()) {
        set.add(take_set());
      } else {
        set.members += take_literal();
        if (rest_.size() > 1 && rest_[0] == '-' && rest_[1] != ']') {
          skip("-");
          expect(!ends() && rest_[0] != '[' && !starts_with_set());
          set.members += "-" + take_literal();
        }
      }
    }
    return set;
  }

  bool starts_with_set() const {
    return rest_.size() > 1 && rest_[0] == '\\' && is_among(rest_[1], "sSwWdDhHpP");
  }

  CharacterSet take_set() {
    const char name = rest_[1];
    if (is_among(name, "dD")) return {take(2)};
    if (is_among(name, "pP")) return {take_property()};
    take(2);
    const CharacterSet set{std::string(is_among(name, "sS")   ? white_space_class
                                       : is_among(name, "wW") ? word_class
                                                              : "0-9A-Fa-f")};
    return is_among(name, "SWH") ? set.complement() : set;
  }

  /// A general category or a script.
  std::string take_property() {
    expect(rest_.substr(2).starts_with('{'));
    std::string_view name = enclosed(3, '}');
    const std::size_t size = name.size() + 4;
    const bool is_negated = (rest_[1] == 'P') != name.starts_with('^');
    if (name.starts_with('^')) name.remove_prefix(1);
    expect(!name.empty() && has_only(to_lower_case(name), "abcdefghijklmnopqrstuvwxyz_"));
    const bool is_category = name.size() <= 2 && is_among(name[0], "LMNPSZC");
    std::string property = is_category ? fmt::format(R"(\p{{{}}})", name) : script_class(name);
    if (is_negated) property[1] = 'P';
    take(size);
    return property;
  }

  /// One character, written so that it means itself both inside and outside a class.
  std::string take_literal() {
    constexpr std::string_view punctuation = R"( !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)";
    if (rest_[0] != '\\') {
      const std::string character = take(first_character(rest_).size);
      return is_among(character[0], punctuation) ? "\\" + character : character;
    }
    expect(rest_.size() > 1);
    if (is_among(rest_[1], punctuation) || is_among(rest_[1], "rntfae")) return take(2);
    if (skip("\\v")) return "\\x0B";
    const bool has_braces = rest_.starts_with("\\x{");
    const std::size_t count = rest_[1] == 'u' ? 4 : 2;
    const std::string_view digits = has_braces ? enclosed(3, '}') : rest_.substr(2, count);
    expect(is_among(rest_[1], "ux") && has_only(digits, "0123456789ABCDEFabcdef"));
    // To Oniguruma, \x80 is a byte and not a character.
    expect(has_braces || (digits.size() == count && (rest_[1] == 'u' || digits[0] < '8')));
    take(digits.size() + (has_braces ? 4 : 2));
    return fmt::format(R"(\x{{{}}})", digits);
  }

  std::string_view rest_;
};

}  // namespace

std::string from_oniguruma(std::string_view expression) {
  require(expression.size() <= longest_pattern, "the pattern is over the limit of {} bytes",
          longest_pattern);
  return Translator(expression).translate();
}

}  // namespace reel::detail
