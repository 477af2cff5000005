#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/nn/engine.hpp"
#include "reel/nn/pretrained.hpp"
#include "reel/text/chat_template.hpp"

namespace reel::nn {

struct ChatOptions {
  /// The first message, if it is not empty.
  std::string system{};
  /// The reply at message i is drawn with `key.fold(i)`.
  Key key{0};
  /// The tools and further variables for the template.
  RenderOptions render{};
  EngineOptions engine{};
  /// For the constructors that take a Pretrained, whose settings they follow.
  Decoding decoding = Decoding::as_stored;
};

struct Reply : Continuation {
  /// The tokens of the prompt, and those of them that were not cached and had to be read.
  Dim prompt_tokens = 0;
  Dim read_tokens = 0;
  /// The oldest messages after the system's, which did not fit the context and were not seen.
  Dim dropped_messages = 0;
};

/// Gets a reply in pieces of whole characters. Returning false ends the reply after this piece.
using TextCallback = std::function<bool(std::string_view piece)>;

/// A conversation, which keeps its cache from turn to turn:
///
///   const auto pretrained = nn::Pretrained::load("SmolLM2-135M-Instruct");
///   nn::Chat chat(pretrained);
///   std::cout << chat.say("Name a river.").text << chat.say("And its source?").text;
///
/// When the context is full, the model no longer sees the oldest turns, but for the system's
/// messages at the start. The model must outlive it.
class Chat {
 public:
  /// With the model's own tokenizer, template and way to generate. Throws if it has no template.
  explicit Chat(const Pretrained& pretrained, const ChatOptions& options = {}, Where where = {});
  Chat(const Pretrained& pretrained, const ChatTemplate& chat_template,
       const ChatOptions& options = {}, Where where = {});
  Chat(const LanguageModel& model, const ChatTemplate& chat_template, GenerateOptions generate,
       const ChatOptions& options = {}, Where where = {});
  // The chat keeps a reference to its model.
  explicit Chat(const Pretrained&&, const ChatOptions& = {}) = delete;
  Chat(const Pretrained&&, const ChatTemplate&, const ChatOptions& = {}) = delete;
  Chat(const LanguageModel&&, const ChatTemplate&, GenerateOptions,
       const ChatOptions& = {}) = delete;

  /// Adds the user's message and the model's reply. If it throws, neither is added.
  Reply say(const std::string& text, const TextCallback& on_text = {}, Where where = {});
  /// Adds the model's reply to the messages as they are.
  Reply reply(const TextCallback& on_text = {}, Where where = {});
  /// Adds any message, such as a tool's result.
  void add(ChatMessage message) { messages_.push_back(std::move(message)); }
  /// Takes back the user's last message and all that follows it. Returns false if there is none.
  bool undo();

  /// All of them, also those that the model no longer sees.
  const std::vector<ChatMessage>& messages() const REEL_LIFETIMEBOUND { return messages_; }
  /// How the next reply is generated. It never outgrows `context_length`.
  GenerateOptions& options() REEL_LIFETIMEBOUND { return generate_; }
  /// The next reply ends before the first of these.
  std::vector<std::string>& stop_strings() REEL_LIFETIMEBOUND { return stop_strings_; }

 private:
  /// Returns the prompt, and sets `dropped` to the messages that it leaves out.
  std::vector<Dim> fitted_prompt(Dim context, Dim& dropped) const;

  Engine engine_;
  ChatTemplate template_;
  GenerateOptions generate_;
  ChatOptions options_;
  std::vector<std::string> stop_strings_;
  std::vector<ChatMessage> messages_;
  Dim dropped_ = 0;
};

/// A model's chat template, or that of its adapter if this has one. Throws if there is none.
ChatTemplate chat_template_of(const PretrainedInfo& model, const Tokenizer& tokenizer,
                              Where where = {});

}  // namespace reel::nn
