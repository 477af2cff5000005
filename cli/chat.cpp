#include "reel/nn/chat.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <iostream>
#include <sstream>
#include <utility>

#include "generation_flags.hpp"
#include "reel/streams.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

namespace nn = reel::nn;

struct ChatFlags : GenerationFlags {
  ModelFlags model{};
  std::string system{};
  std::string messages{};
  std::string tools{};
  std::string variables{};
  std::string template_file{};
  std::string date{};
  Dim context = 0;
  bool render = false;
};

std::atomic<bool> is_interrupted = false;

/// While one lives, Ctrl-C ends the reply and not the program.
class InterruptEndsReply {
 public:
  InterruptEndsReply() : before_(std::signal(SIGINT, [](int) { is_interrupted = true; })) {}
  InterruptEndsReply(const InterruptEndsReply&) = delete;
  InterruptEndsReply& operator=(const InterruptEndsReply&) = delete;
  ~InterruptEndsReply() {
    std::signal(SIGINT, before_);
    is_interrupted = false;
  }

 private:
  void (*before_)(int);
};

reel::ChatTemplate template_for(const ChatFlags& flags, const nn::PretrainedInfo& info,
                                const reel::Tokenizer& tokenizer) {
  if (flags.template_file.empty()) return chat_template_of(info, tokenizer);
  return {read_small_file(flags.template_file), tokenizer};
}

std::time_t noon_of(const std::string& date) {
  std::tm day{};
  const char* end = strptime(date.c_str(), "%Y-%m-%d", &day);
  const int day_of_month = day.tm_mday;
  day.tm_hour = 12;
  const std::time_t time = std::mktime(&day);
  if (end == nullptr || *end != '\0' || day.tm_mday != day_of_month) {
    throw reel::Error(fmt::format("--date '{}' is no date such as 2026-01-31", date));
  }
  return time;
}

reel::RenderOptions render_options(const ChatFlags& flags) {
  reel::RenderOptions options{.variables = flags.variables};
  if (!flags.tools.empty()) options.tools = read_small_file(flags.tools);
  if (!flags.date.empty()) options.time = noon_of(flags.date);
  return options;
}

std::vector<reel::ChatMessage> opening_messages(const ChatFlags& flags) {
  std::vector<reel::ChatMessage> messages;
  if (!flags.messages.empty())
    messages = reel::parse_messages(read_small_file(flags.messages), flags.messages);
  if (flags.system.empty()) return messages;
  if (!messages.empty() && messages[0].role == "system") {
    throw reel::Error(
        fmt::format("'{}' has a system message already; leave out --system", flags.messages));
  }
  messages.insert(messages.begin(), {"system", flags.system});
  return messages;
}

void print_prompt(const ChatFlags& flags, const Frontend& frontend) {
  const ModelSource source = locate(flags.model, frontend);
  const nn::PretrainedInfo info = nn::Pretrained::inspect(source.path, source.options);
  const reel::ChatTemplate chat_template =
      template_for(flags, info, load_tokenizer_aside(source).get());
  const std::vector<reel::ChatMessage> messages = opening_messages(flags);
  if (flags.ids)
    return end_text(flags, {.tokens = chat_template.encode(messages, render_options(flags))});
  print_piece(chat_template.render(messages, render_options(flags)));
}

/// `dropped_before` are the messages that the user knows to be out of the model's sight.
void report(const ChatFlags& flags, const nn::Reply& reply, Dim dropped_before,
            const reel::Tokenizer& tokenizer) {
  if (reply.dropped_messages > dropped_before) {
    fmt::print(stderr, "The context is full, so the model did not see the oldest {} messages\n",
               reply.dropped_messages);
  }
  if (flags.json) {
    program::JsonFields fields = fields_of(reply, tokenizer);
    fields.insert(fields.end(), {{"prompt_tokens", reply.prompt_tokens},
                                 {"read_tokens", reply.read_tokens},
                                 {"dropped_messages", reply.dropped_messages}});
    program::print_json(fields);
  }
  require_complete(flags, reply);
  if (reply.ending == nn::Ending::max_tokens) {
    fmt::print(stderr, "The reply was cut off at the limit of {} tokens\n", reply.tokens.size());
  }
}

/// A line that ends with a backslash goes on in the next.
std::optional<std::string> next_message() {
  std::optional<std::string> message;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream typed(std::cin.eof() ? line : line + '\n');
    const std::vector<std::string> read = reel::LineReader(typed, "the message").next(1);
    line = read.empty() ? "" : read[0];
    message = message.value_or("") + line;
    if (!line.ends_with('\\')) break;
    message->back() = '\n';
  }
  return message;
}

void converse(const ChatFlags& flags, nn::Chat& chat, const nn::TextCallback& on_text,
              const reel::Tokenizer& tokenizer) {
  const bool is_typed = isatty(STDIN_FILENO) != 0;
  if (is_typed) {
    fmt::print(stderr,
               "/undo takes back a turn, /clear all of them, and /quit or Ctrl-D ends the chat\n");
  }
  chat.options().cancel = &is_interrupted;
  for (Dim dropped = 0;;) {
    if (is_typed) fmt::print(stderr, "> ");
    try {
      const std::optional<std::string> text = next_message();
      if (!text || text == "/quit" || text == "/exit") return;
      if (text->find_first_not_of(" \t\n") == std::string::npos) continue;
      if (text == "/undo" || text == "/clear") {
        while (chat.undo() && text == "/clear") dropped = 0;
        continue;
      }
      std::optional<InterruptEndsReply> interrupt;
      if (is_typed) interrupt.emplace();
      const nn::Reply reply = chat.say(*text, on_text);
      end_text(flags, reply);
      if (!flags.ids && !flags.json && isatty(STDOUT_FILENO) == 0) print_piece("\n");
      report(flags, reply, std::exchange(dropped, reply.dropped_messages), tokenizer);
    } catch (const reel::Error& error) {
      if (!is_typed) throw;
      fmt::print(stderr, "{}\n", error.reason());
    }
  }
}

void run_chat(const ChatFlags& flags, const Frontend& frontend) {
  if (flags.render) return print_prompt(flags, frontend);
  const std::vector<reel::ChatMessage> messages = opening_messages(flags);
  const Model model = open_model(flags.model, frontend);
  if (flags.context > model.pretrained.context_length()) {
    throw reel::Error(
        fmt::format("--context is over the model's {} tokens", model.pretrained.context_length()));
  }
  nn::Chat chat(model.pretrained, template_for(flags, model.pretrained.info(), model.tokenizer),
                {.key = reel::Key(flags.seed),
                 .render = render_options(flags),
                 .decoding = decoding_of(flags)});
  chat.options() = with_flags(chat.options(), flags, model.tokenizer);
  if (flags.context > 0) chat.options().context_length = flags.context;
  if (!flags.stop.empty()) chat.stop_strings() = {flags.stop};
  for (const reel::ChatMessage& message : messages) chat.add(message);
  const nn::TextCallback on_text = flags.ids ? nn::TextCallback() : print_piece;
  if (flags.messages.empty()) return converse(flags, chat, on_text, model.tokenizer);
  const nn::Reply reply = chat.reply(on_text);
  end_text(flags, reply);
  report(flags, reply, 0, model.tokenizer);
}

}  // namespace

void define_chat(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<ChatFlags>();
  add_model_flags(verb, flags->model);
  add_weights_flag(verb, flags->model);
  add_text(verb, "--system", flags->system, "The system prompt");
  CLI::Option* messages =
      add_text(verb, "--messages", flags->messages,
               "Print one reply to this JSON list of role and content, and end");
  add_text(verb, "--tools", flags->tools,
           "A JSON file with a list of the functions that the model may call");
  add_text(verb, "--variables", flags->variables,
           R"(For the template, such as '{"enable_thinking": false}')");
  add_text(verb, "--template", flags->template_file,
           "A Jinja file in place of the model's own template");
  add_text(verb, "--date", flags->date,
           "For a template that gives the date, as YYYY-MM-DD; by default today");
  verb.add_option("--context", flags->context,
                  "The most tokens that the model sees; by default all it can")
      ->transform(program::whole_number(8));
  add_generation_flags(verb, *flags, "what the context leaves");
  verb.add_flag("--render", flags->render, "Print only the prompt that the messages give")
      ->needs(messages)
      ->excludes("--json");
  program::set_action(verb, [flags, &frontend] { run_chat(*flags, frontend); });
}

}  // namespace cli
