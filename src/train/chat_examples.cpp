#include "train/chat_examples.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "io/json.hpp"

namespace reel::detail {
namespace {

/// Noon on 1 January 2026. With today's date in its prompts, a run could not resume tomorrow.
constexpr std::time_t date_in_examples = 1'767'268'800;
/// Each turn has the whole chat before it rendered.
constexpr std::size_t most_messages_in_row = 1000;

/// A weight of 0 is how OpenAI's files mark a turn that is only read.
bool is_taught(const ChatMessage& message) {
  return message.role == "assistant" &&
         (message.more.empty() || parse_json(message.more, "").value("weight", Json()) != 0);
}

train::TokenExample turn_after(const std::vector<ChatMessage>& history, const ChatMessage& turn,
                               const ChatRow& row, const ChatTemplate& chat_template) {
  const auto encode = [&](const ChatMessage* last, bool prompts_reply) {
    std::vector<ChatMessage> messages = history;
    if (last != nullptr) messages.push_back(*last);
    return chat_template.encode(messages,
                                {prompts_reply, row.tools, row.variables, date_in_examples});
  };
  std::vector<Dim> ids = encode(&turn, false);
  const auto alike = [&](const std::vector<Dim>& other) -> Dim {
    return std::ranges::mismatch(ids, other).in1 - ids.begin();
  };
  std::vector<Dim> prompt = encode(nullptr, true);
  const Dim first = alike(prompt);
  // The last token may have joined the answer's first, and a prompt may have more than a turn's
  // start.
  if (first + 1 >= std::ssize(prompt) || first >= std::ssize(encode(nullptr, false))) {
    return {std::move(ids), std::max<Dim>(first, 1)};
  }
  // The template writes the history otherwise once it is answered. Another answer shows where this
  // starts.
  const ChatMessage other{turn.role, "\x01"};
  const Dim length = std::ssize(prompt);
  prompt.insert(prompt.end(), ids.begin() + alike(encode(&other, false)), ids.end());
  return {std::move(prompt), length};
}

}  // namespace

std::vector<train::TokenExample> examples_of_chat(const ChatRow& row,
                                                  const ChatTemplate& chat_template,
                                                  const std::vector<Dim>& ends) {
  require(!row.messages.empty(), "the row has no messages");
  const std::vector<ChatMessage> messages = parse_messages(row.messages, "messages");
  require(messages.size() <= most_messages_in_row, "the messages are over the limit of {}",
          most_messages_in_row);
  std::vector<train::TokenExample> examples;
  for (auto turn = messages.begin(); turn != messages.end(); ++turn) {
    if (!is_taught(*turn) || turn == messages.begin()) continue;
    auto [ids, first_target, gaps, source] =
        turn_after({messages.begin(), turn}, *turn, row, chat_template);
    const auto first = ids.begin() + std::min(first_target, std::ssize(ids));
    const auto end = std::find_first_of(first, ids.end(), ends.begin(), ends.end());
    if (end != ids.end()) {
      ids.erase(end + 1, ids.end());
    } else if (!ends.empty()) {
      ids.push_back(ends.back());
    }
    const Dim before = examples.empty() ? 0 : std::ssize(examples.back().ids);
    if (before > 0 && before <= first_target &&
        std::ranges::equal(examples.back().ids, std::span(ids).first(before))) {
      examples.back().gaps.emplace_back(before, first_target);
      examples.back().ids = std::move(ids);
    } else {
      examples.push_back({std::move(ids), first_target});
    }
  }
  return examples;
}

}  // namespace reel::detail
