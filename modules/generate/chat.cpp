#include "reel/nn/chat.hpp"

#include <algorithm>

#include "layers/checks.hpp"

namespace reel::nn {

using namespace detail;

namespace {

ChatTemplate own_template(const Pretrained& pretrained, Where where) {
  const Frame frame("Chat", where);
  const PretrainedInfo info = pretrained.info();
  require(!info.folder.empty(), "a model of one's own has no chat template; give it one");
  return chat_template_of(info, pretrained.load_tokenizer());
}

/// The messages that stay whatever else is dropped.
Dim leading_system_messages(const std::vector<ChatMessage>& messages) {
  const auto is_system = [](const ChatMessage& m) {
    return m.role == "system" || m.role == "developer";
  };
  return std::ranges::find_if_not(messages, is_system) - messages.begin();
}

}  // namespace

ChatTemplate chat_template_of(const PretrainedInfo& model, const Tokenizer& tokenizer,
                              Where where) {
  const Frame frame("chat_template_of", where);
  const bool is_adapters =
      !model.adapter_folder.empty() && ChatTemplate::exists(model.adapter_folder);
  return ChatTemplate::load(is_adapters ? model.adapter_folder : model.folder, tokenizer);
}

Chat::Chat(const Pretrained& pretrained, const ChatOptions& options, Where where)
    : Chat(pretrained, own_template(pretrained, where), options, where) {}

Chat::Chat(const Pretrained& pretrained, const ChatTemplate& chat_template,
           const ChatOptions& options, Where where)
    : Chat(pretrained.model(where), chat_template,
           pretrained.chat_options(options.decoding, chat_template.tokenizer(), where), options,
           where) {}

Chat::Chat(const LanguageModel& model, const ChatTemplate& chat_template, GenerateOptions generate,
           const ChatOptions& options, Where where)
    : engine_(
          model,
          [&] {
            // An older text is one that has been taken back.
            EngineOptions own = options.engine;
            own.kept_texts = std::min<Dim>(own.kept_texts, 1);
            return own;
          }(),
          where),
      template_(chat_template),
      generate_(std::move(generate)),
      options_(options) {
  if (generate_.context_length == 0) generate_.context_length = model.options().max_length;
  options_.render.prompts_reply = true;
  // A date that changed would put the whole cache out of use.
  options_.render.time = options.render.time.value_or(std::time(nullptr));
  if (!options.system.empty()) add({"system", options.system});
}

// Dropping a turn has all others read again, so it then makes room for several more.
std::vector<Dim> Chat::fitted_prompt(Dim context, Dim& dropped) const {
  const Dim first = leading_system_messages(messages_);
  const auto prompt = [&] {
    std::vector<ChatMessage> seen = messages_;
    seen.erase(seen.begin() + first, seen.begin() + first + dropped);
    return template_.encode(seen, options_.render);
  };
  std::vector<Dim> ids = prompt();
  const Dim room = context - std::min(generate_.max_tokens, context / 4);
  if (context == 0 || std::ssize(ids) <= room) return ids;
  for (Dim at = first + dropped + 1; at < std::ssize(messages_) && std::ssize(ids) > room * 3 / 4;
       ++at) {
    if (messages_[at].role != "user") continue;
    dropped = at - first;
    ids = prompt();
  }
  require(std::ssize(ids) < context,
          "the last turn and the system's prompt have {} tokens, and the context {}", ids.size(),
          context);
  return ids;
}

Reply Chat::reply(const TextCallback& on_text, Where where) {
  const Frame frame("Chat::reply", where);
  require(!messages_.empty(), "there is no message to reply to");
  Reply reply;
  reply.dropped_messages = dropped_;
  Request request{.prompt = fitted_prompt(generate_.context_length, reply.dropped_messages),
                  .options = generate_,
                  .key = options_.key.fold(std::ssize(messages_)),
                  .tokenizer = template_.tokenizer(),
                  .text = {.stop_strings = stop_strings_, .continues_prompt = false}};
  reply.prompt_tokens = std::ssize(request.prompt);
  if (const Dim room = generate_.context_length - reply.prompt_tokens;
      room > 0 && room < generate_.max_tokens) {
    request.options.max_tokens = room;
  }
  if (on_text)
    request.text.on_text = [on_text](Dim, std::string_view piece) { return on_text(piece); };

  const Dim reused_before = engine_.stats().reused_tokens;
  const Dim number = engine_.add(std::move(request));
  try {
    while (!engine_.is_idle()) {
      for (const Event& event : engine_.step()) {
        if (event.request != number || !event.result) continue;
        require(event.error.empty(), "{}", event.error);
        static_cast<Continuation&>(reply) = *event.result;
      }
    }
  } catch (...) {
    engine_.cancel(number);
    throw;
  }
  reply.read_tokens = reply.prompt_tokens - (engine_.stats().reused_tokens - reused_before);
  add({"assistant", reply.text});
  dropped_ = reply.dropped_messages;
  return reply;
}

Reply Chat::say(const std::string& text, const TextCallback& on_text, Where where) {
  const Frame frame("Chat::say", where);
  add({"user", text});
  try {
    return reply(on_text);
  } catch (...) {
    messages_.pop_back();
    throw;
  }
}

bool Chat::undo() {
  const auto last = std::find_if(messages_.rbegin(), messages_.rend(),
                                 [](const ChatMessage& m) { return m.role == "user"; });
  if (last == messages_.rend()) return false;
  messages_.erase(std::prev(last.base()), messages_.end());
  // Older turns come back into view once none that was seen is left.
  if (leading_system_messages(messages_) + dropped_ >= std::ssize(messages_)) dropped_ = 0;
  return true;
}

}  // namespace reel::nn
