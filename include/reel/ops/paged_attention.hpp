#pragma once

#include <optional>
#include <vector>

#include "reel/tensor.hpp"

// Attention over a paged KV cache. Keys and values each lie in a pool [pages, kv_heads, 16, width]
// of f32, f64, bf16 or f16, and a sequence has a list of pages, which it may share with others.
namespace reel {

namespace detail {
struct PagedOps;
}

inline constexpr Dim page_length = 16;

struct PagedSequence {
  /// Its tokens in this call, which are the last of its `length` unless the attention is not
  /// causal.
  Dim count = 0;
  /// The tokens in its pages.
  Dim length = 0;
  /// One for each 16 of those. A page that no query sees, as behind a window, may be any.
  std::vector<Dim> pages{};
};

/// The sequences of one call, whose tokens lie end to end. Make it once for all layers.
class PageTable {
 public:
  explicit PageTable(std::vector<PagedSequence> sequences, Device device = cpu(), Where where = {});

  const std::vector<PagedSequence>& sequences() const REEL_LIFETIMEBOUND { return sequences_; }

 private:
  friend struct detail::PagedOps;

  struct Lists {
    Dim tokens = 0, last_page = -1;
    /// Whether each sequence's pages have room for its tokens.
    bool holds_tokens = true;
    Tensor sequences{}, pages{}, slots{};
  };

  std::vector<PagedSequence> sequences_;
  Lists lists_;
};

/// Writes x [kv_heads, tokens, width] as the last tokens of each sequence, rounded to the pool's
/// dtype. As with `assign`, the write is not recorded.
void write_pages(const Tensor& pool, const Tensor& x, const PageTable& table, Where where = {});

/// Each is as in AttentionOptions.
struct PagedAttentionOptions {
  bool causal = true;
  Dim window = 0;
  std::optional<double> scale{};
  double soft_cap = 0;
  Tensor distance_bias{};
  /// The first is added to the scores, and the second receives them, both as
  /// [heads, tokens, the longest length]. Either gives up the fused kernel.
  Tensor bias{};
  Tensor* scores = nullptr;
};

/// `attention` of each sequence's queries, among q [heads, tokens, d], to its keys and values. The
/// result is [heads, tokens, e]. The fused kernel wants a pool of keys that is the transpose of a
/// contiguous [pages, kv_heads, d, 16]. It gives a query the same bits whatever else is in the
/// call.
Tensor paged_attention(const Tensor& q, const Tensor& keys, const Tensor& values,
                       const PageTable& table, const PagedAttentionOptions& options = {},
                       Where where = {});

}  // namespace reel
