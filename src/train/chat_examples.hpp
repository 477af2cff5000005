#pragma once

#include "reel/text/chat_template.hpp"
#include "train/encode_examples.hpp"

namespace reel::detail {

/// Each of the assistant's turns, after the history as it would stand in a chat. That is one
/// example, unless the template rewrites earlier turns. `ends` end a turn, and the last is added to
/// one that has none.
std::vector<train::TokenExample> examples_of_chat(const ChatRow& row,
                                                  const ChatTemplate& chat_template,
                                                  const std::vector<Dim>& ends);

}  // namespace reel::detail
