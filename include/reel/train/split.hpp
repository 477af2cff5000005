#pragma once

#include <vector>

#include "reel/key.hpp"
#include "reel/tensor.hpp"
#include "reel/train/table.hpp"

// Each of these holds out `share` of the data, rounded, and leaves neither part empty. Each throws
// unless the share is between 0 and 1 and there are two items to part.
namespace reel::train {

template <class Data>
struct Split {
  Data training;
  Data validation;
};

/// Random indices below `count`, in rising order.
Split<std::vector<Dim>> hold_out(Key key, Dim count, double share, Where where = {});

/// Random rows, in the table's order.
Split<Table> hold_out(Key key, const Table& table, double share, Where where = {});

/// The start and the end of axis 0, as views. This is for a row of tokens, where random windows
/// would put parts of one text on both sides.
Split<Tensor> hold_out_end(const Tensor& data, double share, Where where = {});

}  // namespace reel::train
