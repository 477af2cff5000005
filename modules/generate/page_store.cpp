#include "generate/page_store.hpp"

#include <algorithm>

#include "layers/checks.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

Dim pages_for(Dim tokens) { return (tokens + page_length - 1) / page_length; }

}  // namespace

struct PageStore::Group {
  Dim capacity() const { return std::ssize(owners); }
  Dim used() const { return capacity() - std::ssize(free); }
  /// The first page that the token `position` attends to.
  Dim first_page_for(Dim position) const {
    return window > 0 ? std::max<Dim>(position - window + 1, 0) / page_length : 0;
  }

  bool is_context;
  Dim window;
  Dim page_bytes = 0;
  std::vector<Dim> layers{};
  /// By place. A free one has none.
  std::vector<Page*> owners{};
  /// It has room for every place, so that freeing one never allocates.
  std::vector<Dim> free{};
};

struct PageStore::Page {
  explicit Page(Group& group) : group(group), place(group.free.back()) {
    group.free.pop_back();
    group.owners[place] = this;
  }
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;
  ~Page() {
    group.owners[place] = nullptr;
    group.free.push_back(place);
  }

  Group& group;
  Dim place;
};

PageStore::PageStore(std::vector<CachedLayer> layers, TensorOptions options, Dim budget)
    : layers_(std::move(layers)), budget_(budget) {
  for (const CachedLayer& layer : layers_) {
    auto group = std::ranges::find_if(groups_, [&](const auto& other) {
      return other->is_context == layer.is_context && other->window == layer.window;
    });
    if (group == groups_.end()) {
      group = groups_.insert(group, std::make_unique<Group>(Group{layer.is_context, layer.window}));
    }
    (*group)->layers.push_back(std::ssize(pools_));
    (*group)->page_bytes += size_of(
        options.dtype, page_length * layer.kv_heads * (layer.key_width + layer.value_width));
    pools_.push_back({group - groups_.begin(),
                      transpose(zeros({0, layer.kv_heads, layer.key_width, page_length}, options)),
                      zeros({0, layer.kv_heads, page_length, layer.value_width}, options)});
  }
}

PageStore::~PageStore() = default;

Dim PageStore::held_bytes() const {
  Dim bytes = 0;
  for (const auto& group : groups_) bytes += group->capacity() * group->page_bytes;
  return bytes;
}

Dim PageStore::used_bytes() const {
  Dim bytes = 0;
  for (const auto& group : groups_) bytes += group->used() * group->page_bytes;
  return bytes;
}

Dim PageStore::most_bytes(Dim length, Dim step, Dim context_length, Dim shared,
                          Dim branches) const {
  double bytes = 0;
  for (const auto& group : groups_) {
    const auto limited = [&](Dim pages) {
      // A window, with one more token, may start and end within a page.
      const Dim in_window = pages_for(std::min(group->window, length) + step) + 1;
      return static_cast<double>(group->window > 0 ? std::min(pages, in_window) : pages);
    };
    const double pages =
        group->is_context
            ? static_cast<double>(pages_for(context_length))
            : limited(pages_for(length)) + static_cast<double>(branches - 1) *
                                               limited(pages_for(length) - shared / page_length);
    bytes += pages * static_cast<double>(group->page_bytes);
  }
  return static_cast<Dim>(std::min(bytes, 0x1p52));
}

bool PageStore::reserve(Text& text, Dim count, Dim context_length, Dim outlook) {
  text.pages.resize(groups_.size());
  const auto wanted = [&](std::size_t g) {
    return pages_for(groups_[g]->is_context ? context_length : text.length + count);
  };
  const Dim last = text.length / page_length;
  const auto shares_last = [&](std::size_t g) {
    return !groups_[g]->is_context && text.length % page_length != 0 &&
           text.pages[g][last].use_count() > 1;
  };
  const auto lacking = [&](std::size_t g) {
    return std::max<Dim>(wanted(g) - std::ssize(text.pages[g]), 0) + (shares_last(g) ? 1 : 0);
  };
  Dim bytes = 0;
  for (std::size_t g = 0; g < groups_.size(); ++g) bytes += lacking(g) * groups_[g]->page_bytes;
  if (!has_room_for(bytes)) return false;

  for (std::size_t g = 0; g < groups_.size(); ++g) {
    Group& group = *groups_[g];
    if (lacking(g) > std::ssize(group.free)) grow(group, group.used() + lacking(g), outlook);
    if (shares_last(g)) text.pages[g][last] = copy_of(*text.pages[g][last]);
    while (std::ssize(text.pages[g]) < wanted(g))
      text.pages[g].push_back(std::make_shared<Page>(group));
  }
  return true;
}

void PageStore::settle(Text& text, Dim length) const {
  text.length = length;
  for (std::size_t g = 0; g < text.pages.size(); ++g) {
    if (groups_[g]->is_context) continue;
    auto& pages = text.pages[g];
    pages.resize(pages_for(length));
    // One more token is kept, so that the last can be read again for its logits.
    for (Dim i = groups_[g]->first_page_for(length - 1) - 1; i >= 0 && pages[i]; --i)
      pages[i] = nullptr;
  }
}

bool PageStore::can_resume_at(const Text& text, Dim length) const {
  for (std::size_t g = 0; g < text.pages.size(); ++g) {
    const Dim first = std::min(groups_[g]->first_page_for(length), (length - 1) / page_length);
    if (length > 0 && !groups_[g]->is_context && !text.pages[g][first]) return false;
  }
  return true;
}

void PageStore::shrink() {
  for (const auto& group : groups_) {
    if (group->capacity() > 2 * group->used()) resize(*group, group->used());
  }
}

std::vector<Dim> PageStore::places(const Text& text, Dim group, Dim length) {
  std::vector<Dim> list(pages_for(length));
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (const Page* page = text.pages[group][i].get()) list[i] = page->place;
  }
  return list;
}

// Growing copies the group, so it takes half as much again, unless the requests cannot need that.
void PageStore::grow(Group& group, Dim pages, Dim outlook) {
  Dim all_bytes = 0;
  for (const auto& each : groups_) all_bytes += each->page_bytes;
  const auto room = [&] { return group.capacity() + (budget_ - held_bytes()) / group.page_bytes; };
  for (const auto& other : groups_) {
    if (budget_ > 0 && room() < pages && other.get() != &group) resize(*other, other->used());
  }
  Dim capacity = std::min(group.capacity() * 3 / 2 + 4, group.used() + outlook / all_bytes);
  if (budget_ > 0) capacity = std::min(capacity, room());
  resize(group, std::max(capacity, pages));
}

// No page changes its place while the pools differ in size, so a lack of memory harms nothing.
void PageStore::resize(Group& group, Dim capacity) {
  group.free.reserve(capacity);
  std::sort(group.free.begin(), group.free.end(), std::greater<>());
  for (Dim place = capacity; place < group.capacity(); ++place) {
    Page* page = group.owners[place];
    if (page == nullptr) continue;
    copy_page(group, place, group.free.back());
    page->place = group.free.back();
    group.free.pop_back();
    group.free.insert(group.free.begin(), place);
    std::swap(group.owners[place], group.owners[page->place]);
  }
  const Dim kept = std::min(capacity, group.capacity());
  std::erase_if(group.free, [&](Dim place) { return place >= kept; });
  group.owners.resize(kept);

  // A layer at a time, so that little is held twice.
  const auto resized = [&](const Tensor& pool) {
    return pad(slice(pool, 0, 0, kept), {{0, capacity - kept}, {0, 0}, {0, 0}, {0, 0}});
  };
  for (const Dim layer : group.layers) {
    pools_[layer].keys = transpose(resized(transpose(pools_[layer].keys)));
    pools_[layer].values = resized(pools_[layer].values);
  }
  group.owners.resize(capacity);
  for (Dim place = capacity - 1; place >= kept; --place) group.free.push_back(place);
}

void PageStore::copy_page(const Group& group, Dim from, Dim to) const {
  for (const Dim layer : group.layers) {
    for (const Tensor& pool : {transpose(pools_[layer].keys), pools_[layer].values}) {
      assign(slice(pool, 0, to, to + 1), slice(pool, 0, from, from + 1));
    }
  }
}

std::shared_ptr<PageStore::Page> PageStore::copy_of(const Page& page) {
  auto copy = std::make_shared<Page>(page.group);
  copy_page(page.group, page.place, copy->place);
  return copy;
}

}  // namespace reel::nn::detail
