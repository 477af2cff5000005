#include "tasks/inputs.hpp"

#include "core/require.hpp"
#include "reel/modes.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

std::string prefix_of(const nn::TextSettings& settings, const nn::InputOptions& options) {
  require(options.prompt.empty() || options.prefix.empty(), "give a prompt or a prefix, not both");
  if (!options.prefix.empty()) return options.prefix;
  std::vector<std::string> names{options.prompt};
  if (options.prompt == "document") names = {"document", "passage", "corpus"};
  const bool is_usual = options.prompt == "query" || options.prompt == "document";
  if (is_usual || options.prompt.empty()) names.push_back(settings.default_prompt);
  for (const std::string& name : names) {
    const auto found = settings.prompts.find(name);
    if (found != settings.prompts.end() && !found->second.empty()) return found->second;
  }
  std::string known;
  for (const auto& prompt : settings.prompts) known += ", '" + prompt.first + "'";
  require(is_usual || options.prompt.empty() || settings.prompts.contains(options.prompt),
          "the model has no prompt named '{}'{}", options.prompt,
          known.empty() ? "" : ", only" + known.substr(1));
  return "";
}

const char* purpose_of(nn::Task task) {
  switch (task) {
    case nn::Task::embed: return "embeds texts";
    case nn::Task::classify: return "classifies texts";
    case nn::Task::tag: return "tags words";
    case nn::Task::answer: return "answers questions";
    case nn::Task::mask: return "fills masks";
  }
  return "";
}

}  // namespace

InputEncoder::InputEncoder(const nn::TextModel& model, const nn::InputOptions& options)
    : model_(model),
      options_(options),
      prefix_(prefix_of(model.settings(), options)),
      max_length_(options.max_length != 0 ? options.max_length : model.settings().max_length) {
  const Dim longest = model.network().options().max_length;
  require(max_length_ > 0, "max_length must be positive, not {}", max_length_);
  require(longest == 0 || max_length_ <= longest, "a length of {} is over the model's {} tokens",
          max_length_, longest);
  require(options.batch_tokens > 0, "batch_tokens must be positive, not {}", options.batch_tokens);
  if (prefix_.empty() || model.settings().pool_prompt) return;
  const std::vector<Dim> ids = encode(-1, "").ids;
  unpooled_ = std::ssize(ids) - (model.tokenizer().is_special(ids.back()) ? 1 : 0);
}

EncodedText InputEncoder::encode(Dim index, const std::string& text,
                                 const std::string* pair) const {
  const auto prepared = [&](const std::string& prefix, const std::string& body) {
    const auto fault = find_invalid_utf8(body);
    require(!fault, "text {} is not UTF-8 at offset {}", index, fault.value_or(0));
    return model_.settings().lower_case ? to_lower_case(prefix + body) : prefix + body;
  };
  const std::string first = prepared(prefix_, text);
  const std::string second = pair != nullptr ? prepared("", *pair) : "";
  EncodedText encoded = model_.tokenizer().tokenize(
      pair != nullptr ? TextInput(first, second) : TextInput(first),
      {.max_length = max_length_, .match_special = options_.match_special});
  fill_if_empty(encoded);
  if (encoded.truncated > 0 && index >= 0 && options_.on_cut) options_.on_cut(index);
  return encoded;
}

EncodedText InputEncoder::encode(const std::vector<std::string>& texts, Dim index) const {
  const std::vector<std::string>& pairs = options_.pairs;
  require(pairs.empty() || pairs.size() == texts.size(), "there are {} pairs for {} texts",
          pairs.size(), texts.size());
  return encode(index, texts[index], pairs.empty() ? nullptr : &pairs[index]);
}

std::vector<EncodedText> InputEncoder::windows(const TextInput& input, Dim stride) const {
  require(options_.pairs.empty() && options_.prompt.empty() && options_.prefix.empty(),
          "this task takes no pairs, prompt or prefix");
  std::vector<EncodedText> all = model_.tokenizer().windows(
      input, {.max_length = max_length_,
              .truncation = input.second ? Truncation::only_second : Truncation::only_first,
              .truncation_side = TextSide::right,
              .stride = stride,
              .origins = true,
              .match_special = options_.match_special});
  fill_if_empty(all.front());
  all.front().origins.resize(all.front().ids.size());
  return all;
}

void InputEncoder::fill_if_empty(EncodedText& text) const {
  if (!text.ids.empty()) return;
  const Tokenizer& tokenizer = model_.tokenizer();
  text.ids = {tokenizer.unknown_token().value_or(tokenizer.padding_token().value_or(0))};
  text.types = {0};
}

void run_in_batches(
    const nn::TextModel& model, Dim count, Dim batch_tokens, Dim unpooled,
    const std::function<std::vector<EncodedText>(Dim input)>& windows_of,
    const std::function<void(std::span<const InputWindow>, const Tensor& output)>& take) {
  const NoGrad no_grad;
  nn::PackedTokens tokens;
  std::vector<InputWindow> batch;
  const auto run = [&] {
    take(batch, model.network()(tokens, nn::Pass::inference()));
    tokens = {};
    batch.clear();
  };
  for (Dim input = 0; input < count; ++input) {
    std::vector<EncodedText> windows = windows_of(input);
    for (EncodedText& text : windows) {
      if (!batch.empty() && std::ssize(tokens.ids()) + std::ssize(text.ids) > batch_tokens) run();
      const Dim start = std::ssize(tokens.ids());
      const bool is_last = &text == &windows.back();
      tokens.add(text.ids, text.types, unpooled);
      batch.push_back({input, std::move(text), is_last, start});
    }
  }
  if (!batch.empty()) run();
}

void require_task(const nn::TextModel& model, nn::Task task) {
  require(model.head().task == task, "this needs a model that {}, and this one {}; {}",
          purpose_of(task), purpose_of(model.head().task),
          task == nn::Task::embed ? "load it with .head = nn::Head{nn::Task::embed}"
                                  : "fine-tune it for the task, or choose another");
}

}  // namespace reel::detail
