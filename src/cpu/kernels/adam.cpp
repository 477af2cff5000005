#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/philox.hpp"
#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"
#include "dtypes/moment_codes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/adam.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/narrow.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// A moment that decays with no gradient would otherwise stay subnormal, and slow, for ever.
template <class V>
HWY_INLINE V normal_or_zero(V x) {
  return hn::IfThenZeroElse(hn::Abs(x) < splat<Lane<V>>(std::numeric_limits<Lane<V>>::min()), x);
}

/// AdamRule is the arithmetic of a step, however the two means are stored.
template <class T>
struct AdamRule {
  const AdamCall& call;
  T* parameters = call.parameter.as<T>();
  const T* gradients = call.gradient.as<T>();
  Bf16* rounded = call.rounded.as<Bf16>();
  Vec<T> scale = splat<T>(call.scale.present ? *call.scale.as<double>() : 1);
  Vec<T> decay = splat<T>(call.coupled_decay);
  Vec<T> shrink = splat<T>(call.shrink);
  Vec<T> keep1 = splat<T>(call.beta1), take1 = splat<T>(1 - call.beta1);
  Vec<T> keep2 = splat<T>(call.beta2), take2 = splat<T>(1 - call.beta2);
  Vec<T> correction = splat<T>(call.correction);
  Vec<T> eps = splat<T>(call.eps);
  Vec<T> step_size = splat<T>(call.step_size);

  /// Advances both means and the parameter, and returns the root of the new mean square.
  HWY_INLINE Vec<T> step(auto at, Vec<T>& mean, Vec<T>& mean_square) const {
    at.stream(parameters, gradients);
    const Vec<T> p = at.load(parameters);
    const Vec<T> g = hn::MulAdd(p, decay, at.load(gradients) * scale);
    mean = normal_or_zero(hn::MulAdd(mean, keep1, g * take1));
    mean_square = normal_or_zero(hn::MulAdd(mean_square, keep2, g * take2 * g));
    const Vec<T> root = hn::Sqrt(mean_square);
    const Vec<T> next =
        hn::NegMulAdd(step_size, mean / hn::MulAdd(root, correction, eps), p * shrink);
    at.store(next, parameters);
    if constexpr (std::is_same_v<T, float>) {
      if (rounded != nullptr) store_rounded(at, next, rounded);
    }
    return root;
  }
};

template <class T>
void adam_in_full(const AdamCall& call, Dim begin, Dim end) {
  const AdamRule<T> rule{call};
  T* means = call.mean.as<T>();
  T* mean_squares = call.mean_square.as<T>();
  for_each_vector<T>(begin, end, [&](auto at) {
    at.stream(means, mean_squares);
    const Vec<T> old_mean = at.load(means);
    const Vec<T> old_mean_square = at.load(mean_squares);
    Vec<T> mean = old_mean;
    Vec<T> mean_square = old_mean_square;
    rule.step(at, mean, mean_square);
    // The rows of a table that were never looked up then cost no write to memory.
    if (hn::AllTrue(Tag<T>{}, hn::And(mean == old_mean, mean_square == old_mean_square))) return;
    at.store(mean, means);
    at.store(mean_square, mean_squares);
  });
}

/// A CodedBlock is one block of a mean, or of the root of a mean square. See
/// dtypes/moment_codes.hpp.
template <class Code>
class CodedBlock {
 public:
  /// `values` has room for a whole block.
  CodedBlock(const View& codes, const View& units, Dim block, float* values)
      : codes_(codes.as<Code>()),
        unit_(units.as<float>() + block),
        values_(values),
        first_(block * moment_block),
        factor_(splat<float>(*unit_ / (levels * levels))) {}

  HWY_INLINE Vec<float> decode(auto at) const {
    at.stream(codes_);
    const Vec<float> code = hn::ConvertTo(Tag<float>{}, load_codes(at));
    return code * (std::is_signed_v<Code> ? hn::Abs(code) : code) * factor_;
  }

  /// Holds a new value until the block's largest is known.
  HWY_INLINE void set(auto at, Vec<float> value) {
    store(value, values_ + (at.index - first_));
    largest_ = hn::Max(largest_, hn::Abs(value));
  }

  /// `noise` is in [0, 1), and decides which way the codes are rounded.
  HWY_INLINE void encode(Dim end, float noise) const {
    const float unit = hn::GetLane(hn::MaxOfLanes(Tag<float>{}, largest_));
    *unit_ = unit;
    const Vec<float> factor = splat<float>(unit > 0 ? levels / std::sqrt(unit) : 0);
    const Vec<float> shift = hn::Set(Tag<float>{}, noise);
    for_each_vector<float>(first_, end, [&](auto at) {
      const Vec<float> value = load(values_ + (at.index - first_));
      const Vec<float> code =
          hn::Min(hn::MulAdd(hn::Sqrt(hn::Abs(value)), factor, shift), splat<float>(levels));
      const Vec<float> least = hn::IfThenElseZero(value > splat<float>(0), splat<float>(1));
      store_codes(at, hn::ConvertTo(Tag<std::int32_t>{}, std::is_signed_v<Code>
                                                             ? hn::CopySignToAbs(code, value)
                                                             : hn::Max(code, least)));
    });
  }

 private:
  using Codes = hn::Rebind<Code, Tag<float>>;
  static constexpr float levels = std::numeric_limits<Code>::max();

  HWY_INLINE Vec<std::int32_t> load_codes(FullVector<float> at) const {
    return hn::PromoteTo(Tag<std::int32_t>{}, hn::LoadU(Codes{}, codes_ + at.index));
  }
  HWY_INLINE Vec<std::int32_t> load_codes(TailVector<float> at) const {
    std::array<std::int32_t, lanes<float>> padded{};
    std::copy_n(codes_ + at.index, at.count, padded.data());
    return load(padded.data());
  }
  HWY_INLINE void store_codes(FullVector<float> at, Vec<std::int32_t> codes) const {
    hn::StoreU(hn::DemoteTo(Codes{}, codes), Codes{}, codes_ + at.index);
  }
  HWY_INLINE void store_codes(TailVector<float> at, Vec<std::int32_t> codes) const {
    std::array<Code, lanes<float>> padded;
    hn::StoreU(hn::DemoteTo(Codes{}, codes), Codes{}, padded.data());
    std::copy_n(padded.data(), at.count, codes_ + at.index);
  }

  Code* codes_;
  float* unit_;
  float* values_;
  Dim first_;
  Vec<float> factor_;
  Vec<float> largest_ = splat<float>(0);
};

/// `begin` is the start of a block.
template <class Code>
HWY_FLATTEN void adam_in_codes(const AdamCall& call, Dim begin, Dim end) {
  const AdamRule<float> rule{call};
  std::array<float, moment_block> new_means;
  std::array<float, moment_block> new_roots;
  for (Dim block = begin / moment_block; block * moment_block < end; ++block) {
    const Dim stop = std::min(end, (block + 1) * moment_block);
    CodedBlock<Code> means(call.mean, call.mean_units, block, new_means.data());
    CodedBlock<std::make_unsigned_t<Code>> roots(call.mean_square, call.mean_square_units, block,
                                                 new_roots.data());
    // These are elements 2 * block and 2 * block + 1 of the key's uniform draw.
    const PhiloxBlock words = philox(call.rounding.bits(), static_cast<std::uint64_t>(block));
    for_each_vector<float>(block * moment_block, stop, [&](auto at) {
      Vec<float> mean = means.decode(at);
      const Vec<float> old_root = roots.decode(at);
      Vec<float> mean_square = old_root * old_root;
      const Vec<float> root = rule.step(at, mean, mean_square);
      means.set(at, mean);
      roots.set(at, hn::Min(root, splat<float>(largest_moment_root)));
    });
    means.encode(stop, static_cast<float>(words[1] >> 8) * 0x1p-24F);
    roots.encode(stop, static_cast<float>(words[3] >> 8) * 0x1p-24F);
  }
}

void adam(std::span<const AdamCall> calls) {
  static_assert(grain % moment_block == 0);
  // All parameters share one parallel loop, as many are too small for one of their own.
  std::vector<Dim> first_tasks{0};
  for (const AdamCall& call : calls) {
    first_tasks.push_back(first_tasks.back() + ceil_div(call.parameter.shape.numel(), grain));
  }
  parallel_for(first_tasks.back(), [&](Dim task) {
    const auto first = std::ranges::upper_bound(first_tasks, task) - 1;
    const AdamCall& call = calls[static_cast<std::size_t>(first - first_tasks.begin())];
    const Dim begin = (task - *first) * grain;
    const Dim end = std::min(begin + grain, call.parameter.shape.numel());
    const FlushSubnormals flush;
    if (call.mean.dtype == DType::i8) return adam_in_codes<std::int8_t>(call, begin, end);
    if (call.mean.dtype == DType::i16) return adam_in_codes<std::int16_t>(call, begin, end);
    with_floating_type(call.mean.dtype, [&]<class T>(T) { adam_in_full<T>(call, begin, end); });
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(adam);

void adam(std::span<const AdamCall> calls) { HWY_DYNAMIC_DISPATCH(adam)(calls); }

}  // namespace reel::detail::host
#endif
