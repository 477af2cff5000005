#pragma once

#include <atomic>
#include <vector>

#include "core/function_ref.hpp"
#include "cpu/attention/plan.hpp"

// This is how flash attention's work is divided among threads.
namespace reel::detail::host {

/// A band has at most this many blocks of queries.
constexpr Dim most_band_blocks = 4;

/// A Band is a few blocks of queries that use one key head of one sequence. It reads each block of
/// keys once for all of them.
struct Band {
  Dim sequence, kv_head;
  /// The blocks of queries of a key head are numbered from the last, and within that by head.
  Range slots;
  /// The blocks of keys that its queries may see.
  Range key_blocks;
  /// The band that has the slots before these, or -1.
  Dim previous;
};

struct Slot {
  Dim head;
  Range queries;
};

inline Slot slot_of(const AttentionPlan& plan, const Sequence& sequence, Dim kv_head, Dim slot) {
  const Dim block = ceil_div(sequence.queries, attention_block) - 1 - slot / plan.group;
  return {kv_head * plan.group + slot % plan.group, block_of(block, sequence.queries)};
}

/// A BandSchedule runs every band of a call, the longest of each key head first. In backward, the
/// bands of a key head add to the same gradients. They do so in the order of their slots, each a
/// block of keys behind the one before, so that neither the cut nor the threads change a bit.
class BandSchedule {
 public:
  /// A Piece is the bands of one task, with an estimate of their multiplications.
  struct Piece {
    Range bands;
    Dim work;
  };

  BandSchedule(const AttentionPlan& plan, Dim threads);

  const Band& operator[](Dim index) const { return bands_[index]; }
  const std::vector<Piece>& pieces() const { return pieces_; }
  /// Returns the band that this thread will probably run after that one, or null.
  const Band* after(Dim index) const;

  /// Calls body(index) for each band.
  void run(FunctionRef<void(Dim)> body);

  /// Says whether an earlier band adds to this block of keys, and if so waits until it has.
  bool follows_another(Dim index, Dim key_block) const;
  void finish(Dim index, Dim key_block);

 private:
  void add(const AttentionPlan& plan, const Sequence& sequence, Band band);

  std::vector<Band> bands_;
  std::vector<Piece> pieces_;
  /// The first block of keys that each band has not finished. It is empty if no band has another
  /// before it.
  std::vector<std::atomic<Dim>> progress_;
};

}  // namespace reel::detail::host
