// With moments H = L^T L, for a lower triangular L, the layer's squared error is |E L^T|^2, where E
// is the weights' error. Column j of that depends on the columns up to j alone. So each column is
// rounded to the value that cancels what those before it have left: GPTQ, with no inverse.
#include <cmath>
#include <numeric>

#include "dtypes/blocks.hpp"
#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"
#include "reel/weights.hpp"

namespace reel {

using namespace detail;

namespace {

/// So many columns are done one by one, between the matrix products that do most of the work.
constexpr Dim columns_at_once = 64;
/// The diagonal grows by this share, so that a small sample is not trusted too far.
constexpr float damping = 0.02F;

void add_multiple(float* to, float factor, const float* from, Dim count) {
  for (Dim i = 0; i < count; ++i) to[i] += factor * from[i];
}

/// Overwrites the lower triangle of h with L, from the last row up: Cholesky's method.
void factor_in_place(const Tensor& h) {
  const Dim n = h.size(0);
  float* rows = write_host<float>(h).data();
  for (Dim stop = n; stop > 0; stop -= columns_at_once) {
    const Dim start = std::max<Dim>(stop - columns_at_once, 0);
    const Tensor below = slice(h, 0, stop, n);
    const Tensor own = slice(slice(h, 0, start, stop), 1, 0, stop);
    assign(own, own - matmul(transpose(slice(below, 1, start, stop)), slice(below, 1, 0, stop)));
    for (Dim j = stop - 1; j >= start; --j) {
      float* row = rows + j * n;
      for (Dim k = j + 1; k < stop; ++k) add_multiple(row, -rows[k * n + j], rows + k * n, j + 1);
      require(row[j] > 0, "the moments are not those of any inputs");
      const float inverse_root = 1 / std::sqrt(row[j]);
      for (Dim i = 0; i <= j; ++i) row[i] *= inverse_root;
    }
  }
}

/// A weight that is being rounded: first its scales are chosen, and then its codes.
class Rounding {
 public:
  Rounding(const Tensor& weight, DType dtype)
      : result_(allocate(weight.shape(), {dtype})),
        stored_(view(result_)),
        format_(block_format(dtype)),
        length_(block_length(dtype)),
        rows_(weight.size(0)),
        columns_(weight.size(1)),
        codes_(weight.numel()) {}

  /// Each block takes the best of the scales that a few multiples of its values would get.
  /// `importance` is each column's mean square input.
  void choose_scales(std::span<const float> values, const std::vector<float>& importance) {
    backend(result_).run_independent(rows_, [&](Dim row) {
      for (Dim column = 0; column < columns_; column += length_) {
        choose_block(&values[row * columns_ + column], &importance[column], block_at(row, column));
      }
    });
  }

  /// Gives a column the codes nearest to weight + shift, and leaves its errors in `weights`.
  void round_column(Dim column, float* weights, const float* shifts, float gain) {
    for (Dim row = 0; row < rows_; ++row) {
      const Grid grid = format_.grid(block_at(row, column), column % length_);
      const int code = grid.code(weights[row] + gain * shifts[row], format_.largest_code);
      codes_[row * columns_ + column] = static_cast<std::uint8_t>(code);
      weights[row] -= grid.value(code);
    }
  }

  Tensor finish() {
    for (Dim first = 0; first < rows_ * columns_; first += length_) {
      format_.write_codes(&codes_[first], block_at(0, first));
    }
    return result_;
  }

 private:
  std::byte* block_at(Dim row, Dim column) const {
    return stored_.data + size_of(stored_.dtype, row * columns_ + column);
  }

  void choose_block(const float* values, const float* importance, std::byte* block) const {
    std::array<float, longest_block> stretched;
    std::array<std::byte, longest_block> candidate;
    // The encoders of long blocks search for themselves, and take long.
    const int stride = length_ > 32 ? 8 : 1;
    float least = 0;
    for (int step = -8; step <= 8; step += stride) {
      const float stretch = 1 + (length_ > 32 ? 0.005F : 0.02F) * static_cast<float>(step);
      for (Dim i = 0; i < length_; ++i) stretched[i] = values[i] * stretch;
      format_.encode(stretched.data(), candidate.data());
      float error = 0;
      for (Dim first = 0; first < length_; first += grid_length) {
        const Grid grid = format_.grid(candidate.data(), first);
        for (Dim i = first; i < first + grid_length; ++i) {
          const float miss = grid.value(grid.code(values[i], format_.largest_code)) - values[i];
          error += importance[i] * miss * miss;
        }
      }
      if (step > -8 && !(error < least)) continue;
      least = error;
      std::copy_n(candidate.data(), size_of(stored_.dtype, length_), block);
    }
  }

  Tensor result_;
  View stored_;
  const BlockFormat& format_;
  Dim length_, rows_, columns_;
  std::vector<std::uint8_t> codes_;
};

/// `errors` [in, out] starts as the weight's columns in their `order`.
void round_columns(Rounding& rounding, const Tensor& errors, const Tensor& factor,
                   const std::vector<Dim>& order) {
  const Dim n = errors.size(0);
  const Dim out = errors.size(1);
  float* columns = write_host<float>(errors).data();
  const float* lower = read_host<float>(factor).data();
  for (Dim start = 0; start < n; start += columns_at_once) {
    const Dim stop = std::min(start + columns_at_once, n);
    const Tensor left_over =
        matmul(slice(slice(factor, 0, start, stop), 1, 0, start), slice(errors, 0, 0, start));
    float* shifts = write_host<float>(left_over).data();
    for (Dim j = start; j < stop; ++j, shifts += out) {
      for (Dim i = start; i < j; ++i)
        add_multiple(shifts, lower[j * n + i], columns + i * out, out);
      rounding.round_column(order[j], columns + j * out, shifts, 1 / lower[j * n + j]);
    }
  }
}

}  // namespace

Tensor quantize(const Tensor& weight, DType dtype, const Tensor& moments, Where where) {
  const Frame frame("quantize", where);
  require(is_quantized(dtype), "the dtype must be quantized, such as q4_0, not {}", dtype);
  require(weight.rank() == 2 && is_floating(weight.dtype()),
          "the weight must be floating [out, in], not {} {}", weight.dtype(), weight.shape());
  const Dim n = weight.size(1);
  require(moments.shape() == Shape{n, n}, "the moments {} must be [{}, {}], to match weight {}",
          moments.shape(), n, n, weight.shape());
  const NoGrad no_grad;
  const MixedPrecision exact(Precision::full);
  const auto on_host = [](const Tensor& x) {
    return contiguous(to_device(cast(detach(x), DType::f32), cpu()));
  };
  Rounding rounding(weight, dtype);
  const Tensor values = on_host(weight);
  Tensor h = on_host(moments);
  require(all(is_finite(h)).item<bool>(), "the moments hold NaN or infinity");

  std::vector<float> importance(n);
  for (Dim i = 0; i < n; ++i) importance[i] = read_host<float>(h)[i * n + i];
  std::vector<Dim> order(n);
  std::iota(order.begin(), order.end(), 0);
  // The columns that matter most go first, while many are left to make up for them.
  std::stable_sort(order.begin(), order.end(),
                   [&](Dim a, Dim b) { return importance[a] > importance[b]; });
  // An input that the sample never moved may move elsewhere.
  const float floor = n > 0 ? std::max(damping * importance[order[n / 2]], 1e-20F) : 0;
  for (float& weighting : importance) weighting += damping * weighting + floor;
  rounding.choose_scales(read_host<float>(values), importance);

  const Tensor places = from_values(order);
  h = index_select(index_select(h, 0, places), 1, places);
  for (Dim i = 0; i < n; ++i) write_host<float>(h)[i * n + i] = importance[order[i]];
  factor_in_place(h);
  round_columns(rounding, index_select(transpose(values), 0, places), h, order);
  return to_device(rounding.finish(), weight.device());
}

}  // namespace reel
