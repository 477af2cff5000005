#include "data.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "common/json.hpp"

namespace example {
namespace {

using Json = nlohmann::json;

constexpr const char* blanks = " \t\r\n";

struct TooDeep : std::exception {};

/// Keeps the prompt and the completion alone. The parser searches all that it has kept after each
/// nested value, so keeping more would take quadratic time.
Json parse_line(std::string_view line, bool may_throw) {
  using Event = Json::parse_event_t;
  const auto is_wanted = [&](int depth, Event event, const Json& value) {
    if (depth > most_json_depth && may_throw) throw TooDeep();
    if (event == Event::key) return depth == 1 && (value == "prompt" || value == "completion");
    return event != Event::array_start && (depth == 0 || event == Event::value);
  };
  return Json::parse(line, is_wanted, may_throw);
}

bool is_json_lines(const std::string& path, std::string_view text) {
  if (path.ends_with(".jsonl") || path.ends_with(".ndjson") || path.ends_with(".json")) return true;
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  // A list of examples is refused as JSON Lines, rather than learnt as plain text.
  if (text.starts_with('[')) {
    const std::size_t next = text.find_first_not_of(blanks, 1);
    return next != text.npos && text[next] == '{' && text.find("\"completion\"") != text.npos;
  }
  const Json first = parse_line(text.substr(0, text.find('\n')), false);
  return first.contains("prompt") || first.contains("completion");
}

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(letter & 0xFF));
  return lower;
}

/// Finds the JSON Lines that version 1 took for plain text, and refuses CSV and TSV.
bool is_other_table(const std::string& path, std::string_view text) {
  const std::string name = in_lower_case(path);
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  const std::string first = in_lower_case(text.substr(0, text.find('\n')));
  if (is_json_lines(name, text) || parse_line(first, false).is_object()) return true;
  const auto names = [&](const char* column) { return first.find(column) != std::string::npos; };
  const bool has_header =
      names("prompt") && names("completion") && first.find_first_of(",;\t") != std::string::npos;
  if (has_header || name.ends_with(".csv") || name.ends_with(".tsv")) {
    refuse("{} is a table in CSV or TSV; convert it to JSON Lines", path);
  }
  return false;
}

/// An object with a prompt and a completion. Messages open with `place`.
Json read_row(const std::string& line, const std::string& place) {
  constexpr const char* rule = "JSON Lines has one whole object on each line";
  if (line[line.find_first_not_of(blanks)] == '[')
    refuse("{}: this starts a list; {}", place, rule);
  Json row;
  try {
    row = parse_line(line, true);
  } catch (const TooDeep&) {
    refuse("{}: this is nested more than {} deep", place, most_json_depth);
  } catch (const Json::exception& error) {
    // The parser's message is "<place> - <cause>; <details>".
    const std::string message = error.what();
    const std::size_t start =
        message.find(" - ") == std::string::npos ? 0 : message.find(" - ") + 3;
    refuse("{}: this is not JSON ({:.80}); {}", place,
           message.substr(start, message.find(';', start) - start), rule);
  }
  for (const char* key : {"prompt", "completion"}) {
    if (!row.contains(key) || !row[key].is_string()) {
      refuse("{}: there is no string named \"{}\"", place, key);
    }
  }
  return row;
}

std::vector<Example> windows_of(const std::vector<Dim>& ids, Dim window) {
  std::vector<Example> examples;
  const Dim count = std::ssize(ids);
  for (Dim start = 0; start + 1 < count; start += window) {
    examples.push_back({{ids.begin() + start, ids.begin() + std::min(start + window + 1, count)}});
  }
  return examples;
}

/// The two are encoded as one text. A token that spans their border belongs to the completion.
Example completion_of(const std::string& prompt, const std::string& completion,
                      const Model& model) {
  const std::vector<Dim> given = model.tokenizer.encode(prompt, like_hugging_face);
  std::vector<Dim> ids = model.tokenizer.encode(prompt + completion, like_hugging_face);
  Dim first = std::mismatch(ids.begin(), ids.end(), given.begin(), given.end()).first - ids.begin();
  if (const std::vector<Dim> ends = model.pretrained.end_tokens(); !ends.empty()) {
    // The model must learn to stop, and a first token needs one to follow.
    if (first == std::ssize(ids) || std::count(ends.begin(), ends.end(), ids.back()) == 0) {
      ids.push_back(ends.front());
    }
    if (first == 0) ids.insert(ids.begin(), ends.front());
  }
  return {ids, std::max<Dim>(first, 1)};
}

std::vector<Example> completions_of(const std::string& path, const std::string& text,
                                    const Model& model, Dim context) {
  std::vector<Example> examples;
  std::istringstream stream(text);
  Dim number = 0;
  Dim cut = 0;
  Dim first_cut_line = 0;
  Dim dropped = 0;
  for (const std::string& line : reel::read_lines(stream, path)) {
    ++number;
    if (line.find_first_not_of(blanks) == std::string::npos) continue;
    const Json row = read_row(line, fmt::format("{}, line {}", path, number));
    Example example = completion_of(row["prompt"], row["completion"], model);
    if (example.first_target > context) {
      refuse("{}, line {}: the prompt has {} tokens, over the context of {}", path, number,
             example.first_target, context);
    }
    if (std::ssize(example.ids) > context + 1) {
      dropped += std::ssize(example.ids) - (context + 1);
      example.ids.resize(context + 1);
      if (cut++ == 0) first_cut_line = number;
    }
    if (example.targets() > 0) examples.push_back(std::move(example));
  }
  if (cut > 0) {
    fmt::print(stderr,
               "{}: {} of the completions were cut to the context of {} tokens, the first on line "
               "{}; that drops {} tokens\n",
               path, cut, context, first_cut_line, dropped);
  }
  return examples;
}

}  // namespace

std::vector<Example> read_examples(const std::string& path, const Model& model, Dim context,
                                   Dim usual_window, Rules rules) {
  const Dim longest = model.pretrained.context_length();
  if (context > longest) refuse("--context {} is over the model's {} tokens", context, longest);
  const std::string text = reel::read_text(path);
  std::vector<Example> examples =
      is_json_lines(path, text) || (rules != Rules::v1 && is_other_table(path, text))
          ? completions_of(path, text, model, context > 0 ? context : longest)
          : windows_of(model.tokenizer.encode(text, like_hugging_face),
                       context > 0 ? context : std::min(usual_window, longest));
  if (examples.empty()) refuse("{} is too short: it has no token to predict", path);
  const Dim vocab = model.pretrained.model().options().vocab;
  for (const Example& example : examples) {
    const Dim highest = *std::max_element(example.ids.begin(), example.ids.end());
    if (highest < vocab) continue;
    refuse("{} has the token {}, which the tokenizer knows and the model does not", path,
           model.tokenizer.token(highest));
  }
  return examples;
}

Dim count_targets(std::span<const Example> examples) {
  Dim count = 0;
  for (const Example& example : examples) count += example.targets();
  return count;
}

// Padding comes after the real tokens, which never see it, so no mask is needed.
Tensor summed_loss(const nn::LanguageModel& model, std::span<const Example> examples,
                   const nn::Pass& pass) {
  const reel::CrossEntropyOptions options{.reduction = reel::Reduction::sum};
  Dim width = 0;
  for (const Example& example : examples) width = std::max(width, std::ssize(example.ids) - 1);
  std::vector<Dim> ids(examples.size() * width, 0);
  std::vector<Dim> targets(ids.size(), options.ignore_index);
  Dim row = 0;
  for (const auto& [tokens, first] : examples) {
    std::copy(tokens.begin(), tokens.end() - 1, ids.begin() + row);
    std::copy(tokens.begin() + first, tokens.end(), targets.begin() + row + first - 1);
    row += width;
  }
  return model.loss(reel::from_values(ids, {-1, width}), reel::from_values(targets, {-1, width}),
                    pass, {}, options);
}

double evaluate(const nn::LanguageModel& model, const std::vector<Example>& examples) {
  const reel::NoGrad no_grad;
  double total = 0;
  for (const Example& example : examples) {
    total += summed_loss(model, {&example, 1}, nn::Pass::inference()).item<double>();
  }
  return total / static_cast<double>(count_targets(examples));
}

}  // namespace example
