#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/text/tokenizer.hpp"

namespace reel {

struct ChatMessage {
  /// Such as "system", "user", "assistant" or "tool".
  std::string role{};
  std::string content{};
  /// A JSON object with any further keys, such as tool_calls. A content in it replaces the one
  /// above.
  std::string more{};

  friend bool operator==(const ChatMessage&, const ChatMessage&) = default;
};

/// The messages of a JSON list of objects with a role and a content. Errors call the text `name`.
std::vector<ChatMessage> parse_messages(std::string_view json,
                                        const std::string& name = "the messages", Where where = {});

struct RenderOptions {
  /// End with the start of the assistant's turn, as transformers' add_generation_prompt does.
  bool prompts_reply = true;
  /// A JSON list of the functions that the model may call.
  std::string tools{};
  /// A JSON object of further variables, such as {"enable_thinking": false}.
  std::string variables{};
  /// For a template that gives the date. The default is the present.
  std::optional<std::time_t> time{};
};

/// A model's Jinja template, which turns messages into its prompt as transformers'
/// apply_chat_template does. Immutable, cheap to copy, and safe to use from several threads.
/// A template is untrusted: it can reach nothing but its variables, and its work has a limit.
class ChatTemplate {
 public:
  /// Throws, with the line, on a fault and on a statement that reel lacks. The tokenizer gives
  /// bos_token and its like.
  ChatTemplate(std::string_view source, const Tokenizer& tokenizer, Where where = {});

  /// That of a model's folder or GGUF file. Throws if there is none.
  static ChatTemplate load(const std::string& path, const Tokenizer& tokenizer, Where where = {});
  static bool exists(const std::string& path, Where where = {});

  // A move is a copy.
  ChatTemplate(const ChatTemplate&) = default;
  ChatTemplate& operator=(const ChatTemplate&) = default;

  /// Throws if the template refuses the messages, with its reason, or needs what reel lacks.
  std::string render(const std::vector<ChatMessage>& messages, const RenderOptions& options = {},
                     Where where = {}) const;
  /// The tokens of that text. The name of a special token stands for it only where the template
  /// wrote it: in a message or a tool, it stays text.
  std::vector<Dim> encode(const std::vector<ChatMessage>& messages,
                          const RenderOptions& options = {}, Where where = {}) const;

  const Tokenizer& tokenizer() const REEL_LIFETIMEBOUND;

 private:
  struct Contents;
  explicit ChatTemplate(std::shared_ptr<const Contents> contents);

  std::shared_ptr<const Contents> contents_;
};

}  // namespace reel
