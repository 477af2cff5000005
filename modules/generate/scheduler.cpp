#include "generate/scheduler.hpp"

#include <algorithm>

namespace reel::nn::detail {
namespace {

Dim common_start(std::span<const Dim> a, std::span<const Dim> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

Dim context_length_of(const Job& job) {
  return job.request().context.defined() ? job.request().context.size(0) : 0;
}

}  // namespace

Scheduler::Scheduler(const EngineOptions& options, const ModelFacts& facts, Device device)
    : options_(options),
      length_threshold_(facts.length_threshold),
      store_(facts.layers, {options.cache_dtype.value_or(facts.dtype), device},
             options.cache_bytes) {}

Dim Scheduler::most_bytes(const Job& job) const {
  const Dim prompt = std::ssize(job.request().prompt);
  // Beams that are read again share nothing, and are read in one step.
  const bool splits = job.width() > 1 && length_threshold_ > 0;
  const Dim step =
      splits ? job.longest() : options_.step_tokens + job.request().options.speculation;
  return store_.most_bytes(job.longest(), step, context_length_of(job) * (splits ? job.width() : 1),
                           splits ? 0 : prompt, job.width());
}

bool Scheduler::can_share(const Row& row) const {
  return length_threshold_ == 0 || std::ssize(row.seen()) <= length_threshold_;
}

bool Scheduler::take_cached_start(Job& job) {
  Row& own = job.rows[0];
  if (job.weights < 0 || !can_share(own)) return true;
  // The last token is read in any case, for its logits.
  const std::span<const Dim> wanted = own.seen().first(own.seen().size() - 1);
  const Row* best = nullptr;
  Dim longest = 0;
  Dim coming = 0;
  const auto consider = [&](const Row& other, Dim weights) {
    if (weights != job.weights || !can_share(other)) return;
    const Dim common = common_start(wanted, other.seen());
    const Dim cached = std::min(common, other.cached.length);
    if (cached < common && other.unread() > 1) coming = std::max(coming, common);
    if (cached <= longest || !store_.can_resume_at(other.cached, cached)) return;
    best = &other;
    longest = cached;
  };
  for (const KeptText& text : kept_) consider(text.row, text.weights);
  coming = 0;
  for (const Job& other : jobs_) {
    if (other.is_running) consider(other.rows[0], other.weights);
  }
  if (coming >= longest + page_length) return false;
  if (best == nullptr) return true;
  own.cached = best->cached;
  store_.settle(own.cached, longest);
  return true;
}

void Scheduler::admit() {
  Dim texts = 0;
  // What the running requests will take before long: their prompts, and a page each.
  Dim promised = 0;
  const auto needs_soon = [&](const Job& job) {
    const Row& row = job.rows[0];
    const Dim context = row.cached.pages.empty() ? context_length_of(job) : 0;
    return store_.most_bytes(row.unread() + page_length, options_.step_tokens, context,
                             row.unread(), job.width());
  };
  for (const Job& job : jobs_) {
    if (!job.is_running) continue;
    texts += job.width();
    promised += needs_soon(job);
  }
  for (Job& job : jobs_) {
    if (job.is_running) continue;
    if (texts > 0 && texts + job.width() > options_.max_running) return;
    if (!take_cached_start(job)) continue;
    const auto fits = [&] { return store_.has_room_for(promised + needs_soon(job)); };
    while (!fits() && !kept_.empty()) kept_.pop_front();
    if (texts > 0 && !fits()) return job.set_aside();
    job.is_running = true;
    texts += job.width();
    promised += needs_soon(job);
    reused_tokens_ += job.rows[0].cached.length;
  }
}

// The shortest prompts take their share first, and leave what they do not need to the longer ones.
std::vector<Work> Scheduler::share_out_tokens() {
  std::vector<Work> plan;
  std::vector<Work*> readers;
  for (Job& job : jobs_) {
    if (job.is_running) plan.push_back({&job, job.rows[0].unread()});
  }
  for (Work& work : plan) {
    if (work.count > 1 && work.job->rows.size() == 1) readers.push_back(&work);
  }
  std::stable_sort(readers.begin(), readers.end(),
                   [](const Work* a, const Work* b) { return a->count < b->count; });
  Dim left = options_.step_tokens;
  for (std::size_t i = 0; i < readers.size(); ++i) {
    const Dim share =
        std::max(left / static_cast<Dim>(readers.size() - i), std::min(left, page_length));
    readers[i]->count = std::min(readers[i]->count, share);
    left -= readers[i]->count;
  }
  std::erase_if(plan, [](const Work& work) { return work.count == 0; });
  for (Work& work : plan) {
    const Row& row = work.job->rows[0];
    work.is_complete = work.count == row.unread();
    const Tokens guesses = row.unread() == 1 ? work.job->guesses() : Tokens();
    if (guesses.empty()) continue;
    work.with_guesses = row.tokens;
    work.with_guesses.insert(work.with_guesses.end(), guesses.begin(), guesses.end());
    work.count += std::ssize(guesses);
  }
  return plan;
}

bool Scheduler::make_room(const Job& for_job) {
  if (!kept_.empty()) {
    kept_.pop_front();
    return true;
  }
  for (auto job = jobs_.rbegin(); &*job != &for_job; ++job) {
    if (!job->is_running) continue;
    job->set_aside();
    return true;
  }
  return false;
}

bool Scheduler::reserve(const Work& work) {
  for (Row& row : work.job->rows) {
    while (!store_.reserve(row.cached, work.count, context_length_of(*work.job), outlook_)) {
      if (!make_room(*work.job)) return false;
    }
  }
  return true;
}

std::vector<Work> Scheduler::plan() {
  admit();
  outlook_ = 0;
  for (const Job& job : jobs_) {
    const Dim held = store_.most_bytes(job.rows[0].cached.length, options_.step_tokens, 0);
    outlook_ = std::min(outlook_ + std::max<Dim>(most_bytes(job) - held, 0), Dim{1} << 52);
  }
  std::vector<Work> ready;
  for (Work& work : share_out_tokens()) {
    if (work.job->is_running && reserve(work)) ready.push_back(std::move(work));
  }
  return ready;
}

std::list<Job>::iterator Scheduler::retire(std::list<Job>::iterator job) {
  if (job->weights >= 0 && job->rows.size() == 1 && job->rows[0].cached.length > 0 &&
      options_.kept_texts > 0 && can_share(job->rows[0])) {
    Row& row = job->rows[0];
    store_.settle(row.cached, row.cached.length);
    // A text that this one continues, but for a few last tokens, has no more to give.
    std::erase_if(kept_, [&](const KeptText& old) {
      const Dim common = std::min(common_start(old.row.seen(), row.seen()), row.cached.length);
      return common + 2 >= old.row.cached.length;
    });
    kept_.push_back({std::move(row), job->weights});
    if (std::ssize(kept_) > options_.kept_texts) kept_.pop_front();
  }
  return jobs_.erase(job);
}

}  // namespace reel::nn::detail
