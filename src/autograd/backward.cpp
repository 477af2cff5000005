#include <algorithm>
#include <array>
#include <limits>
#include <memory_resource>
#include <unordered_map>

#include "autograd/gradient_store.hpp"
#include "autograd/modes.hpp"
#include "autograd/run.hpp"
#include "core/require.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"

namespace reel {
namespace {

using namespace detail;

/// A target is a tensor whose gradient was asked for.
struct Target {
  const Tensor* tensor;
  /// This is null for a plain tensor, which messages call by its place in the list.
  const std::string* name;
  std::size_t place;
};

/// All the state of one backward pass is here and none in the nodes, so passes on other threads may
/// share the variables.
class Engine {
 public:
  Engine(const Tensor& result, std::vector<Target> targets, const BackwardOptions& options)
      : root_(edge_of(result)), targets_(std::move(targets)), options_(options) {
    newest_first_.reserve(16);
    collect();
    plan();
  }

  void run(Tensor seed, Gradients& results) {
    if (Visit* root = find(root_); root != nullptr && root->wanted()) {
      if (root->node->is_variable()) resume_total(*root, results);
      add_to(total(root_), std::move(seed));
      finish(*root, results);
    }
    for (Visit* visit : newest_first_) {
      if (visit->runs) step(*visit, results);
    }
  }

  /// After a failure, gives back the earlier gradients that the pass had taken over.
  void abandon(Gradients& results) {
    for (Visit* visit : newest_first_) {
      if (visit->resumed && total({visit->node}).defined()) {
        GradientStore::add(results, *visit->targets.front(), std::move(total({visit->node})));
      }
    }
  }

 private:
  struct Visit {
    std::shared_ptr<Node> node;
    /// Each output has the sum of its gradients so far.
    std::pmr::vector<Tensor> totals;
    std::pmr::vector<const Tensor*> targets;
    /// This is true if a target lies behind the node.
    bool runs = false;
    /// This many edges come to the node from nodes that have yet to run.
    Dim waiting_for = 0;
    bool resumed = false;

    bool wanted() const { return runs || !targets.empty(); }
  };

  Visit* find(const Edge& edge) {
    const auto found = visits_.find(edge.node.get());
    return found == visits_.end() ? nullptr : &found->second;
  }

  Tensor& total(const Edge& edge) {
    Visit& visit = *find(edge);
    visit.totals.resize(visit.node->outputs.size());
    return visit.totals[static_cast<std::size_t>(edge.output)];
  }

  /// Finds the nodes behind the result. None older than every target can lead to one.
  void collect() {
    std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
    for (const Target& target : targets_) {
      oldest = std::min(oldest, impl(*target.tensor).edge.node->number);
    }
    const auto reach = [&](const Edge& edge) {
      if (!edge.node || edge.node->number < oldest || find(edge) != nullptr) return;
      Visit visit{edge.node, std::pmr::vector<Tensor>(&arena_),
                  std::pmr::vector<const Tensor*>(&arena_)};
      newest_first_.push_back(&visits_.emplace(edge.node.get(), std::move(visit)).first->second);
    };
    reach(root_);
    for (std::size_t next = 0; next < newest_first_.size();) {
      for (const Edge& edge : newest_first_[next++]->node->inputs) reach(edge);
    }
    std::sort(newest_first_.begin(), newest_first_.end(),
              [](const Visit* a, const Visit* b) { return a->node->number > b->node->number; });
  }

  /// Decides which nodes run, and makes every check that can be made before one does.
  void plan() {
    for (const Target& target : targets_) {
      Visit* visit = find(impl(*target.tensor).edge);
      if (visit == nullptr) {
        if (options_.allow_unused) continue;
        refuse("the result does not depend on {}; if that is intended, set allow_unused",
               target.name != nullptr ? fmt::format("parameter '{}'", *target.name)
                                      : fmt::format("input {}", target.place));
      }
      const auto same = [&](const Tensor* other) { return other->is(*target.tensor); };
      if (std::none_of(visit->targets.begin(), visit->targets.end(), same)) {
        visit->targets.push_back(target.tensor);
      }
    }
    for (auto visit = newest_first_.rbegin(); visit != newest_first_.rend(); ++visit) {
      for (const Edge& edge : (*visit)->node->inputs) {
        Visit* input = find(edge);
        if (input == nullptr || !input->wanted()) continue;
        (*visit)->runs = true;
        ++input->waiting_for;
      }
      if ((*visit)->runs) check_saved(*(*visit)->node);
    }
  }

  /// Starts a variable's sum from its earlier gradient, so that kernels add straight into that.
  void resume_total(Visit& visit, Gradients& results) {
    if (visit.resumed || visit.targets.size() != 1) return;
    total({visit.node}) = GradientStore::take(results, *visit.targets.front());
    visit.resumed = true;
  }

  void step(Visit& visit, Gradients& results) {
    const std::vector<Edge>& edges = visit.node->inputs;
    inputs_.assign(edges.size(), {});
    for (std::size_t i = 0; i < edges.size(); ++i) {
      Visit* input = find(edges[i]);
      if (input == nullptr || !input->wanted()) continue;
      if (input->node->is_variable()) resume_total(*input, results);
      inputs_[i].total = &total(edges[i]);
    }
    const std::pmr::vector<Tensor> gradients = std::move(visit.totals);
    if (std::any_of(gradients.begin(), gradients.end(), std::mem_fn(&Tensor::defined))) {
      NodeRun run{visit.node, gradients, inputs_, options_.keep_graph || options_.record};
      run_rule(run);
    }
    for (std::size_t i = 0; i < edges.size(); ++i) {
      if (inputs_[i].total == nullptr) continue;
      if (Visit& input = *find(edges[i]); --input.waiting_for == 0) finish(input, results);
    }
  }

  /// Hands over the gradients of a node that will get no more.
  void finish(Visit& visit, Gradients& results) {
    for (const Tensor* x : visit.targets) {
      Tensor& gradient = total(impl(*x).edge);
      // An output of a node with several may have been left unused.
      if (!gradient.defined() && !visit.node->is_variable()) gradient = zeros_like(*x);
      const bool is_ready = !gradient.defined() || gradient.is_contiguous();
      GradientStore::add(results, *x, is_ready ? gradient : clone(gradient));
    }
    if (!visit.runs) visit.totals.clear();
    for (const Tensor* x : visit.targets) {
      if (options_.on_final && results.contains(*x)) options_.on_final(*x, results[*x]);
    }
  }

  Edge root_;
  std::vector<Target> targets_;
  const BackwardOptions& options_;
  // The many small lists of a pass are freed together, and a short pass needs no heap for them.
  std::array<std::byte, 2048> first_block_;
  std::pmr::monotonic_buffer_resource arena_{first_block_.data(), first_block_.size()};
  std::pmr::unordered_map<const Node*, Visit> visits_{&arena_};
  std::pmr::vector<Visit*> newest_first_{&arena_};
  std::pmr::vector<NodeRun::Input> inputs_{&arena_};
};

Tensor seed_of(const Tensor& result, const Tensor& seed) {
  require(is_floating(result.dtype()), "the result must be floating, not {}", result.dtype());
  if (!seed.defined()) {
    require(result.numel() == 1, "a result of shape {} needs a seed; or reduce it to one number",
            result.shape());
    return ones_like(result);
  }
  require(seed.shape() == result.shape() && seed.dtype() == result.dtype() &&
              seed.device() == result.device(),
          "the seed, {}{} on {}, must match the result, {}{} on {}", seed.dtype(), seed.shape(),
          seed.device(), result.dtype(), result.shape(), result.device());
  return modes().recording || !impl(seed).edge.node ? seed : alias(seed);
}

Gradients differentiate_targets(const Tensor& result, std::vector<Target> targets,
                                const BackwardOptions& options) {
  const ModeGuard recording(modes().recording, options.record);
  Tensor seed = seed_of(result, options.seed);
  for (const Target& target : targets) {
    if (impl(*target.tensor).edge.node) continue;
    refuse("{} is a constant; make it with variable() before computing with it",
           target.name != nullptr ? fmt::format("'{}'", *target.name)
                                  : fmt::format("input {}", target.place));
  }
  std::erase_if(targets, [](const Target& target) { return impl(*target.tensor).frozen; });
  require(result.requires_grad() || options.allow_unused,
          "the result is not on the tape: it was computed under NoGrad, or from constants and "
          "frozen parameters alone, or its derivative is zero everywhere");

  Engine engine(result, std::move(targets), options);
  Gradients fresh;
  Gradients& results = options.into != nullptr ? *options.into : fresh;
  try {
    engine.run(std::move(seed), results);
  } catch (...) {
    engine.abandon(results);
    throw;
  }
  if (options.into != nullptr) return results;
  return fresh;
}

}  // namespace

Gradients backward(const Tensor& result, const NamedTensors& parameters,
                   const BackwardOptions& options, Where where) {
  const Frame frame("backward", where);
  std::vector<Target> targets;
  for (const NamedTensor& entry : parameters) targets.push_back({&entry.tensor, &entry.name, 0});
  return differentiate_targets(result, std::move(targets), options);
}

Gradients backward(const Tensor& result, const std::vector<Tensor>& inputs,
                   const BackwardOptions& options, Where where) {
  const Frame frame("backward", where);
  std::vector<Target> targets;
  targets.reserve(inputs.size());
  for (const Tensor& x : inputs) targets.push_back({&x, nullptr, targets.size()});
  return differentiate_targets(result, std::move(targets), options);
}

}  // namespace reel
