#pragma once

#include <string>
#include <vector>

#include "reel/shape.hpp"

namespace reel::nn::detail {

using Row = std::vector<std::string>;

/// Writes a count as "804,096".
std::string with_commas(Dim count);

/// Writes a line for each row. The counts are aligned on the right, and the rest on the left.
std::string format_table(const std::vector<Row>& rows, std::size_t count_column);

}  // namespace reel::nn::detail
