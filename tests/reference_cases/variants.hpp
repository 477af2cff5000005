#pragma once

#include "reference_cases/call.hpp"

// The options and inputs that tests/reference/variants.py adds to a stack's.
namespace reel::reference {

void read_variants(Call& c, nn::StackOptions& options);
nn::Memories read_memories(Call& c);

}  // namespace reel::reference
