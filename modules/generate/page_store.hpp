#pragma once

#include <memory>
#include <vector>

#include "reel/ops/paged_attention.hpp"

// The memory of a paged KV cache. Layers that keep the same tokens form a group, and a page is 16
// tokens in every layer of its group. Texts share pages, and copy one before they write to it.
namespace reel::nn::detail {

/// What one attention layer caches.
struct CachedLayer {
  Dim kv_heads = 0, key_width = 0, value_width = 0;
  /// It keeps the context's tokens, and not the text's.
  bool is_context = false;
  /// It needs only so many of the newest tokens. 0 is all.
  Dim window = 0;

  friend bool operator==(const CachedLayer&, const CachedLayer&) = default;
};

class PageStore {
  struct Group;

 public:
  /// It frees its place when the last text lets go of it.
  struct Page;

  /// The cached part of one text. A copy shares its pages. It must not outlive the store.
  struct Text {
    Dim length = 0;
    /// For each group. Those that a window has passed are null.
    std::vector<std::vector<std::shared_ptr<Page>>> pages{};
  };

  /// A budget of 0 is none.
  PageStore(std::vector<CachedLayer> layers, TensorOptions options, Dim budget);
  PageStore(const PageStore&) = delete;
  PageStore& operator=(const PageStore&) = delete;
  ~PageStore();

  const std::vector<CachedLayer>& layers() const { return layers_; }
  Dim held_bytes() const;
  Dim used_bytes() const;
  bool has_room_for(Dim bytes) const { return budget_ == 0 || bytes <= budget_ - used_bytes(); }
  /// The most that a text of `length` tokens takes, if it grows by at most `step` at a time. It has
  /// `branches` from its token `shared` on.
  Dim most_bytes(Dim length, Dim step, Dim context_length, Dim shared = 0, Dim branches = 1) const;

  /// Gives a text pages of its own for `count` more tokens, and pages for its context. Returns
  /// false, with nothing changed, if there is no room. The pools grow by no more than `outlook`
  /// bytes.
  bool reserve(Text& text, Dim count, Dim context_length, Dim outlook);
  /// Sets the length, and lets go of the pages past it and of those that a window has passed.
  void settle(Text& text, Dim length) const;
  /// Whether the text still has all that its token `length` would attend to.
  bool can_resume_at(const Text& text, Dim length) const;
  /// Gives back the memory of the free pages, if they are many.
  void shrink();

  // For a step.
  Dim group_count() const { return std::ssize(groups_); }
  Dim group_of(Dim layer) const { return pools_[layer].group; }
  const Tensor& keys(Dim layer) const { return pools_[layer].keys; }
  const Tensor& values(Dim layer) const { return pools_[layer].values; }
  /// The places of a text's pages, for `length` tokens.
  static std::vector<Dim> places(const Text& text, Dim group, Dim length);

 private:
  struct Pools {
    Dim group;
    Tensor keys, values;
  };

  void grow(Group& group, Dim pages, Dim outlook);
  void resize(Group& group, Dim capacity);
  void copy_page(const Group& group, Dim from, Dim to) const;
  std::shared_ptr<Page> copy_of(const Page& page);

  std::vector<CachedLayer> layers_;
  std::vector<Pools> pools_;
  std::vector<std::unique_ptr<Group>> groups_;
  Dim budget_;
};

}  // namespace reel::nn::detail
