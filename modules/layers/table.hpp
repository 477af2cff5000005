#pragma once

#include <string>
#include <vector>

#include "reel/shape.hpp"

namespace reel::nn::detail {

using Row = std::vector<std::string>;

/// As "804,096".
std::string with_commas(Dim count);

/// A line for each row, with the columns lined up: that of the counts on the right.
std::string format_table(const std::vector<Row>& rows, std::size_t count_column);

}  // namespace reel::nn::detail
