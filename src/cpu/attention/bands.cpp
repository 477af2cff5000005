#include "cpu/attention/bands.hpp"

#include <limits>
#include <thread>

#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

namespace reel::detail::host {
namespace {

Dim slot_count(const AttentionPlan& plan, const Sequence& sequence) {
  return ceil_div(sequence.queries, attention_block) * plan.group;
}

/// A band's buffers must stay in the L2 cache, and each thread needs several bands.
Dim blocks_per_band(const AttentionPlan& plan, Dim threads) {
  Dim slots = 0;
  for (Dim index = 0; index < plan.sequences; ++index) {
    slots += slot_count(plan, plan.sequence(index)) * plan.call.k.shape[1];
  }
  const Dim fitting = 512 / std::max<Dim>(plan.key_width + plan.value_width, 1);
  return std::clamp<Dim>(std::min(fitting, slots / (8 * threads)), 1, most_band_blocks);
}

}  // namespace

BandSchedule::BandSchedule(const AttentionPlan& plan, Dim threads) {
  struct Unfinished {
    Dim sequence;
    /// The band of its first key head in the round before, or -1.
    Dim previous;
  };
  std::vector<Unfinished> unfinished;
  unfinished.reserve(plan.sequences);
  for (Dim index = 0; index < plan.sequences; ++index) unfinished.push_back({index, -1});
  const Dim kv_heads = plan.call.k.shape[1];
  const Dim size = blocks_per_band(plan, threads);
  bands_.reserve(plan.sequences * kv_heads);

  // Each round gives every key head its next band.
  for (Dim first = 0; !unfinished.empty(); first += size) {
    std::erase_if(unfinished, [&](const Unfinished& entry) {
      return slot_count(plan, plan.sequence(entry.sequence)) <= first;
    });
    for (Unfinished& entry : unfinished) {
      const Sequence sequence = plan.sequence(entry.sequence);
      const Range slots{first, std::min(first + size, slot_count(plan, sequence))};
      const Dim start = std::ssize(bands_);
      for (Dim head = 0; head < kv_heads; ++head) {
        add(plan, sequence,
            {entry.sequence, head, slots, {}, first == 0 ? -1 : entry.previous + head});
      }
      entry.previous = start;
    }
  }
  if (!bands_.empty() && bands_.back().previous >= 0) {
    progress_ = std::vector<std::atomic<Dim>>(bands_.size());
  }
}

void BandSchedule::add(const AttentionPlan& plan, const Sequence& sequence, Band band) {
  const Range last = slot_of(plan, sequence, 0, band.slots.begin).queries;
  const Range first = slot_of(plan, sequence, 0, band.slots.end - 1).queries;
  const Range seen = sequence.keys_seen_by({first.begin, last.end});
  const Dim keys = std::max<Dim>(seen.size(), 0);
  if (keys > 0) {
    band.key_blocks = {seen.begin / attention_block, ceil_div(seen.end, attention_block)};
  }
  bands_.push_back(band);

  // A tile of a few tokens costs about as much as one of 16.
  const Dim work = band.slots.size() * round_up(first.size(), 16) * (keys + 16) *
                   (plan.key_width + plan.value_width);
  const Dim end = std::ssize(bands_);
  if (pieces_.empty() || pieces_.back().work >= least_gemm_work) {
    pieces_.push_back({{end - 1, end}, work});
  } else {
    pieces_.back().bands.end = end;
    pieces_.back().work += work;
  }
}

const Band* BandSchedule::after(Dim index) const {
  return progress_.empty() && index + 1 < std::ssize(bands_) ? &bands_[index + 1] : nullptr;
}

void BandSchedule::run(FunctionRef<void(Dim)> body) {
  std::atomic<Dim> next{0};
  parallel_for(std::ssize(pieces_), [&](Dim task) {
    // Pieces that may wait for others start in their order, so what they wait for is under way.
    const Range bands = pieces_[progress_.empty() ? task : next++].bands;
    const FlushSubnormals flush;
    try {
      for (Dim index = bands.begin; index < bands.end; ++index) body(index);
    } catch (...) {
      for (Dim index = bands.begin; index < bands.end; ++index) {
        finish(index, std::numeric_limits<Dim>::max() - 1);
      }
      throw;
    }
  });
}

bool BandSchedule::follows_another(Dim index, Dim key_block) const {
  // Both ends of the bands' keys only fall from one band to the next.
  const Dim previous = bands_[index].previous;
  if (previous < 0 || key_block < bands_[previous].key_blocks.begin) return false;
  while (progress_[previous].load(std::memory_order_acquire) <= key_block) {
    std::this_thread::yield();
  }
  return true;
}

void BandSchedule::finish(Dim index, Dim key_block) {
  if (!progress_.empty()) progress_[index].store(key_block + 1, std::memory_order_release);
}

}  // namespace reel::detail::host
