#include "reel/text/chat_template.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "text/files/chat_templates.hpp"
#include "text/pipeline.hpp"
#include "text/templates/syntax.hpp"

namespace reel {

using namespace detail;
using jinja::Arguments;
using jinja::Members;
using jinja::Text;
using jinja::text_value;
using jinja::Value;

namespace {

constexpr std::size_t largest_template_bytes = 1'000'000;
constexpr std::size_t largest_messages_bytes = 32'000'000;

/// A template may make a special token of one of these, as in '<|' + role + '|>'.
constexpr auto usual_roles = std::to_array<std::string_view>(
    {"system", "developer", "user", "assistant", "model", "tool", "function", "ipython"});

jinja::Node parse_template(std::string_view source) {
  require(source.size() <= largest_template_bytes,
          "the chat template is over the limit of {} bytes", largest_template_bytes);
  require_utf8(source, " of the chat template");
  try {
    return jinja::parse(source);
  } catch (const Error& error) {
    refuse("the chat template, {}", error.reason());
  }
}

/// The later of two members of one name counts.
void add_members(Members& members, const std::string& json, const char* name, bool is_given) {
  if (json.empty()) return;
  const OrderedJson object = parse_ordered_json(json, name);
  require(object.is_object(), "{} must be a JSON object", name);
  for (const auto& item : object.items()) {
    // The messages that come this way are no more to be trusted than others.
    const bool is_data = is_given || item.key() == "documents" || item.key() == "messages";
    const auto known =
        std::ranges::find(members, item.key(), [](const auto& x) { return x.first.text().bytes; });
    (known != members.end() ? *known : members.emplace_back(Text(item.key(), is_given), Value()))
        .second = jinja::from_json(item.value(), is_data);
  }
}

Value message_value(const ChatMessage& message) {
  require_utf8(message.role, " of a role");
  require_utf8(message.content, " of a message");
  Members members{
      {text_value("role"), Text(message.role, std::ranges::count(usual_roles, message.role) == 0)},
      {text_value("content"), Text(message.content, true)}};
  add_members(members, message.more, "a message's further keys", true);
  return members;
}

Value range(const Arguments& a) {
  a.allow({"", "", ""});
  const bool has_start = a.given.size() > 1;
  const Dim stop = a.get(has_start ? 1 : 0, "").whole();
  const Dim step = a.get(2, "", Dim{1}).whole();
  require(step != 0, "a range has the step 0");
  jinja::List numbers;
  for (Dim at = has_start ? a.given[0].whole() : 0; step > 0 ? at < stop : at > stop;) {
    require(numbers.size() < 100'000, "a range is over the limit of 100000 numbers");
    numbers.emplace_back(at);
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return numbers;
}

Value date_text(std::time_t time, const Text& format) {
  require(format.size() <= 200, "the format of a date is over the limit of 200 bytes");
  std::tm local{};
  require(localtime_r(&time, &local) != nullptr, "the time is out of range");
  std::array<char, 4096> text{};
  const std::size_t length = std::strftime(text.data(), text.size(), format.bytes.c_str(), &local);
  const std::string_view written(text.data(), length);
  require(!find_invalid_utf8(written), "the format of a date is malformed");
  return Text(written, format.has_given());
}

/// A template would take "User" for a role of its own.
void require_usual_spelling(const std::string& role, const std::string& name, std::size_t number) {
  std::string plain;
  for (const char c : role) {
    if (c != ' ') plain += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  require(!plain.empty(), "'{}': message {} has no role", name, number);
  const bool is_usual =
      plain == "system" || plain == "user" || plain == "assistant" || plain == "tool";
  require(!is_usual || plain == role, "'{}': message {} has the role '{:.40}'; write it as '{}'",
          name, number, role, plain);
}

}  // namespace

struct ChatTemplate::Contents {
  Members variables_for(const std::vector<ChatMessage>& messages,
                        const RenderOptions& options) const {
    jinja::List list;
    for (const ChatMessage& message : messages) list.push_back(message_value(message));
    const OrderedJson tools =
        options.tools.empty() ? OrderedJson() : parse_ordered_json(options.tools, "the tools");
    require(tools.is_null() || tools.is_array(), "the tools must be a JSON list");
    const std::time_t time = options.time.value_or(std::time(nullptr));
    Members variables{
        {text_value("messages"), list},
        {text_value("tools"), jinja::from_json(tools, true)},
        {text_value("documents"), nullptr},
        {text_value("add_generation_prompt"), options.prompts_reply},
        {text_value("range"), jinja::Function(range)},
        {text_value("raise_exception"), jinja::Function([](const Arguments& a) -> Value {
           refuse("{:.500}", to_text(a.get(0, "message")).bytes);
         })},
        {text_value("strftime_now"), jinja::Function([time](const Arguments& a) {
           return date_text(time, a.get(0, "format").text());
         })}};
    const Pipeline& pipeline = TokenizerAccess::pipeline(tokenizer);
    for (std::size_t i = 0; i < token_roles.size(); ++i) {
      if (!pipeline.roles[i]) continue;
      variables.emplace_back(text_value(token_roles[i]),
                             text_value(pipeline.token(*pipeline.roles[i])));
    }
    add_members(variables, options.variables, "the template's variables", false);
    return variables;
  }

  Text render(const std::vector<ChatMessage>& messages, const RenderOptions& options) const {
    std::size_t bytes = options.tools.size() + options.variables.size();
    for (const ChatMessage& message : messages)
      bytes += message.content.size() + message.more.size() + 64;
    require(bytes <= largest_messages_bytes, "the messages are over the limit of {} bytes",
            largest_messages_bytes);
    const Members variables = variables_for(messages, options);
    // Some templates go through all the messages for each one.
    const std::size_t pairs = std::min<std::size_t>(messages.size() * messages.size(), 4'000'000);
    const jinja::Budget budget(100'000'000 + 40 * bytes + 500 * pairs);
    try {
      Text text =
          jinja::render(for_tools && !options.tools.empty() ? *for_tools : usual, variables);
      require(text.size() <= 4'000'000 + 16 * bytes,
              "line 1: its text is over the limit of {} bytes", 4'000'000 + 16 * bytes);
      return text;
    } catch (const Error& error) {
      refuse("the chat template, {}", error.reason());
    }
  }

  Tokenizer tokenizer;
  jinja::Node usual;
  std::optional<jinja::Node> for_tools{};
};

ChatTemplate::ChatTemplate(std::shared_ptr<const Contents> contents)
    : contents_(std::move(contents)) {}

ChatTemplate::ChatTemplate(std::string_view source, const Tokenizer& tokenizer, Where where) {
  const Frame frame("ChatTemplate", where);
  contents_ = std::make_shared<const Contents>(Contents{tokenizer, parse_template(source)});
}

ChatTemplate ChatTemplate::load(const std::string& path, const Tokenizer& tokenizer, Where where) {
  const Frame frame("ChatTemplate::load", where);
  const ChatTemplates sources = read_chat_templates(path);
  require(sources.contains("default"), "'{}' has no chat template, so it is not a model for chat",
          path);
  Contents contents{tokenizer, parse_template(sources.at("default"))};
  if (sources.contains("tool_use")) contents.for_tools = parse_template(sources.at("tool_use"));
  return ChatTemplate(std::make_shared<const Contents>(std::move(contents)));
}

bool ChatTemplate::exists(const std::string& path, Where where) {
  const Frame frame("ChatTemplate::exists", where);
  return read_chat_templates(path).contains("default");
}

const Tokenizer& ChatTemplate::tokenizer() const { return contents_->tokenizer; }

std::string ChatTemplate::render(const std::vector<ChatMessage>& messages,
                                 const RenderOptions& options, Where where) const {
  const Frame frame("ChatTemplate::render", where);
  return contents_->render(messages, options).bytes;
}

// The template writes any start token itself.
std::vector<Dim> ChatTemplate::encode(const std::vector<ChatMessage>& messages,
                                      const RenderOptions& options, Where where) const {
  const Frame frame("ChatTemplate::encode", where);
  const Text text = contents_->render(messages, options);
  TextTokens found;
  TokenizerAccess::pipeline(tokenizer())
      .tokenize(text.bytes, {.match_special = true, .given = text.marks}, found);
  return std::move(found.tokens.ids);
}

std::vector<ChatMessage> parse_messages(std::string_view json, const std::string& name,
                                        Where where) {
  const Frame frame("parse_messages", where);
  OrderedJson list = parse_ordered_json(json, name);
  // This is how a request to a chat server has them.
  for (const char* key : {"tools", "chat_template_kwargs"}) {
    require(!list.contains(key) || list[key].empty(),
            "'{}' has {} beside its messages; give those by themselves", name, key);
  }
  if (list.is_object() && list.contains("messages")) list = OrderedJson(list["messages"]);
  require(list.is_array(), "'{}' is not a JSON list of messages, each with a role and a content",
          name);
  std::vector<ChatMessage> messages;
  for (OrderedJson& entry : list) {
    const std::size_t number = messages.size() + 1;
    require(entry.is_object() && entry.contains("role") && entry["role"].is_string(),
            "'{}': message {} has no role", name, number);
    require(
        (entry.contains("content") && !entry["content"].is_null()) || entry.contains("tool_calls"),
        "'{}': message {} has no content", name, number);
    ChatMessage& message = messages.emplace_back(ChatMessage{entry["role"]});
    require_usual_spelling(message.role, name, number);
    entry.erase("role");
    if (entry.contains("content") && entry["content"].is_string()) {
      message.content = entry["content"];
      entry.erase("content");
    }
    if (!entry.empty()) message.more = entry.dump();
  }
  return messages;
}

}  // namespace reel
