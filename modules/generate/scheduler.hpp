#pragma once

#include <deque>
#include <list>

#include "generate/job.hpp"

namespace reel::nn::detail {

/// What one request does in a step.
struct Work {
  Job* job;
  /// The tokens that each of its rows reads.
  Dim count = 0;
  /// Those reach the end of its texts, and so give logits.
  bool is_complete = false;
  /// With guesses, these are all the tokens of its one row and then the guesses.
  Tokens with_guesses{};
};

/// Decides which requests run in a step, and finds them pages. An older request always goes first.
class Scheduler {
 public:
  Scheduler(const EngineOptions& options, const ModelFacts& facts, Device device);

  PageStore& store() { return store_; }
  std::list<Job>& jobs() { return jobs_; }
  Dim reused_tokens() const { return reused_tokens_; }

  /// The most memory that a request can need, which is within the budget of one that is added.
  Dim most_bytes(const Job& job) const;
  /// Each row of the result has pages for its tokens.
  std::vector<Work> plan();
  /// Removes a request that has ended, and may keep its cache.
  std::list<Job>::iterator retire(std::list<Job>::iterator job);
  void forget_kept_texts() { kept_.clear(); }

 private:
  struct KeptText {
    Row row;
    Dim weights;
  };

  void admit();
  /// Gives a new request the longest start of its prompt that is cached. Returns false if it should
  /// wait for another that is reading more of that.
  bool take_cached_start(Job& job);
  /// Whether the keys of a text of this length are those that any other has for the same tokens.
  bool can_share(const Row& row) const;
  std::vector<Work> share_out_tokens();
  bool reserve(const Work& work);
  bool make_room(const Job& for_job);

  EngineOptions options_;
  Dim length_threshold_;
  /// It comes first, as the texts' pages refer to it.
  PageStore store_;
  std::list<Job> jobs_;
  /// The newest is last.
  std::deque<KeptText> kept_;
  Dim outlook_ = 0;
  Dim reused_tokens_ = 0;
};

}  // namespace reel::nn::detail
