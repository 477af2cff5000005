#include "reel/nn/lora.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "layers/adapter.hpp"
#include "layers/checks.hpp"
#include "layers/fan_in.hpp"
#include "layers/tree.hpp"
#include "reel/autograd.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/random.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// The weights of the Linear layers below `scope`, each under its layer's name, in the order of
/// their making.
NamedTensors linear_layers(const Scope& scope, const auto& slots) {
  NamedTensors layers;
  for (NamedTensor entry : scope.parameters()) {
    entry.aliases.insert(entry.aliases.begin(), entry.name);
    for (const std::string& name : entry.aliases) {
      const auto slot = slots.find(join_path(scope.path(), name));
      if (slot == slots.end() || slot->second.expired()) continue;
      layers.add({std::string(parent_path(name)), entry.tensor});
    }
  }
  return layers;
}

std::shared_ptr<AdapterSlot> slot_of(const Scope& scope, const std::string& name,
                                     const auto& slots) {
  const auto found = slots.find(join_path(scope.path(), join_path(name, "weight")));
  auto slot = found != slots.end() ? found->second.lock() : nullptr;
  require(slot != nullptr, "the model has no Linear layer named '{}'", name);
  return slot;
}

NamedTensors tied_parameters(const Scope& root) {
  return root.parameters().filter([](const NamedTensor& entry) { return !entry.aliases.empty(); });
}

NamedTensors matching_any(const NamedTensors& candidates,
                          const std::vector<std::string>& patterns) {
  // The first is often the head, whose name shows nothing of the others' form.
  const auto longest = std::max_element(
      candidates.begin(), candidates.end(),
      [](const NamedTensor& a, const NamedTensor& b) { return a.name.size() < b.name.size(); });
  NamedTensors chosen;
  for (const std::string& pattern : patterns) {
    const NamedTensors matches = candidates.matching(pattern);
    require(!matches.empty(),
            "no Linear layer matches '{}'; a pattern must match a whole name, such as '{}'",
            pattern, longest->name);
    chosen.add_all(matches.filter([&](const NamedTensor& x) { return !chosen.contains(x.name); }));
  }
  return chosen;
}

void check_matrices(const LoraLayer& layer, const Shape& weight) {
  const Shape& a = layer.a.shape();
  const Shape& b = layer.b.shape();
  require(a.size() == 2 && a[0] > 0 && a[1] == weight[1] && b == Shape{weight[0], a[0]},
          "the adapter of '{}' needs a [rank, {}] and b [{}, rank], not {} and {}", layer.name,
          weight[1], weight[0], a, b);
  require(is_floating(layer.a.dtype()) && is_floating(layer.b.dtype()),
          "the adapter of '{}' must be floating", layer.name);
  require(std::isfinite(layer.scale), "the adapter of '{}' has the scale {}", layer.name,
          layer.scale);
}

}  // namespace

class Lora::Branch final : public Module, public Adapter {
 public:
  Branch(const Scope& scope, const std::shared_ptr<AdapterSlot>& slot, const LoraLayer& start,
         double dropout)
      : Module(scope, "Lora"),
        slot(slot),
        layer{start.name, parameter("a", start.a), parameter("b", start.b), start.scale},
        dropout_(dropout) {}

  Tensor add_to(Tensor y, const Tensor& x, const Pass* pass) const override {
    const Frame frame = enter({});
    const bool drops = dropout_ > 0 && pass != nullptr && pass->is_training();
    const Tensor low = linear(drops ? reel::dropout(pass->draw(scope()), x, dropout_) : x, layer.a);
    require(dropout_ == 0 || pass != nullptr || !low.requires_grad(),
            "the adapter has dropout, so call its layer with the pass: layer(x, pass)");
    return add_linear(std::move(y), low * layer.scale, layer.b);
  }

  /// Returns weight + scale * b a, in the adapter's dtype.
  Tensor merged_weight() const {
    const NoGrad no_grad;
    const MixedPrecision exact(Precision::full);
    return cast(slot->weight, layer.a.dtype()) + matmul(layer.b * layer.scale, layer.a);
  }

  const std::shared_ptr<AdapterSlot> slot;
  const LoraLayer layer;

 private:
  /// Unlike Scope::parameter's, this one has the tree's compute dtype, and is never blank.
  Tensor parameter(const char* name, const Tensor& values) const {
    const std::string path = scope().free_path(name);
    const TensorOptions options = scope().options();
    Tensor x = variable(clone(to_device(cast(detach(values), options.dtype), options.device)));
    scope().tree_->add_entry(path, {.tensor = x});
    return x;
  }

  double dropout_;
};

Lora::Lora(Module& model, const LoraOptions& options, Where where) : dropout_(options.dropout) {
  const Frame frame("Lora", where);
  std::vector<LoraLayer> layers = first_layers(model.scope(), options);
  check_fit(model.scope(), layers);
  if (drop_held_by(model)) layers = first_layers(model.scope(), options);
  attach(model.scope(), layers);
}

std::vector<LoraLayer> Lora::first_layers(const Scope& scope, const LoraOptions& options) {
  require_positive({{"rank", options.rank}});
  const NamedTensors candidates =
      linear_layers(scope, scope.tree_->adapter_slots).filter([](const NamedTensor& layer) {
        return !is_in_task_head(layer.name + ".weight");
      });
  require(!candidates.empty(), "the model has no Linear layer");
  const NamedTensors tied = tied_parameters(Scope(scope.tree_, ""));
  const auto is_untied = [&](const NamedTensor& layer) {
    return !tied.contains(join_path(join_path(scope.path(), layer.name), "weight"));
  };
  const NamedTensors chosen = options.targets.empty() ? candidates.filter(is_untied)
                                                      : matching_any(candidates, options.targets);
  require(!chosen.empty(), "every Linear layer's weight is tied; name the layers in targets");

  std::vector<LoraLayer> layers;
  for (const NamedTensor& entry : candidates) {
    if (!chosen.contains(entry.name)) continue;
    const Dim in = entry.tensor.size(1);
    const Key key = Key(scope.tree_->options.seed).fold(scope[entry.name].path()).fold("lora");
    layers.push_back({entry.name, fan_in_uniform(in)(key, {options.rank, in}, scope.options()),
                      zeros({entry.tensor.size(0), options.rank}, scope.options()),
                      options.alpha / static_cast<double>(options.rank)});
  }
  return layers;
}

Lora Lora::from_layers(Module& model, const std::vector<LoraLayer>& layers, double dropout,
                       Where where) {
  const Frame frame("Lora", where);
  require(!layers.empty(), "there are no layers");
  Lora lora(dropout);
  lora.check_fit(model.scope(), layers);
  drop_held_by(model);
  lora.attach(model.scope(), layers);
  return lora;
}

void Lora::give_to(const Module& model, Lora lora) {
  Scope::Tree& tree = *model.scope().tree_;
  tree.held_adapter = tree.nearest_owner("")->held_adapter =
      std::make_shared<std::optional<Lora>>(std::move(lora));
}

std::optional<Lora>* Lora::held_by(const Module& model) {
  const auto held = model.scope().tree_->held_adapter.lock();
  return held && *held && model.scope().path().empty() ? held.get() : nullptr;
}

bool Lora::drop_held_by(const Module& model) {
  std::optional<Lora>* held = held_by(model);
  // It is moved out first, as its end may take away the module that holds it.
  return held != nullptr && std::exchange(*held, std::nullopt).has_value();
}

void Lora::check_fit(const Scope& scope, const std::vector<LoraLayer>& layers) const {
  require_probability("dropout", dropout_);
  for (const LoraLayer& layer : layers) {
    check_matrices(layer, slot_of(scope, layer.name, scope.tree_->adapter_slots)->weight.shape());
  }
}

// The slots refer to the branches weakly, so a failure part of the way leaves none behind.
void Lora::attach(const Scope& scope, const std::vector<LoraLayer>& layers) {
  check_fit(scope, layers);
  const NamedTensors base = scope.parameters();
  for (const LoraLayer& layer : layers) {
    const Scope place = layer.name.empty() ? scope : scope[layer.name];
    const auto slot = slot_of(scope, layer.name, scope.tree_->adapter_slots);
    require(slot->adapter.expired(), "'{}' has an adapter already", layer.name);
    branches_.push_back(std::make_shared<const Branch>(place["lora"], slot, layer, dropout_));
    slot->adapter = branches_.back();
  }
  for (const NamedTensor& entry : base) freeze(entry.tensor);

  for (const NamedTensor& entry : base) {
    const auto is_its_layer = [&](const LoraLayer& x) { return x.name == parent_path(entry.name); };
    if (!is_in_task_head(entry.name) || std::ranges::any_of(layers, is_its_layer)) continue;
    if (!extras_) extras_ = std::make_shared<AdapterExtras>();
    extras_->whole.add(entry);
    extras_->trained.insert(entry.name);
    unfreeze(entry.tensor);
  }
}

NamedTensors Lora::parameters() const {
  NamedTensors parameters;
  for (const LoraLayer& layer : layers()) {
    parameters.add({join_path(layer.name, "lora.a"), layer.a});
    parameters.add({join_path(layer.name, "lora.b"), layer.b});
  }
  if (!extras_) return parameters;
  for (const NamedTensor& entry : extras_->whole) {
    const bool can_train = !is_storage_only(entry.tensor.dtype());
    if (can_train && extras_->trained.contains(entry.name)) parameters.add(entry);
  }
  return parameters;
}

std::vector<LoraLayer> Lora::layers() const {
  std::vector<LoraLayer> layers;
  layers.reserve(branches_.size());
  for (const auto& branch : branches_) layers.push_back(branch->layer);
  return layers;
}

NamedTensors Lora::merged_weights(const std::function<DType(const std::string&)>& dtype_of) const {
  NamedTensors weights;
  for (const auto& branch : branches_) {
    const std::string name = join_path(branch->layer.name, "weight");
    weights.add({name, cast(branch->merged_weight(), dtype_of(name))});
  }
  return weights;
}

void Lora::merge(Where where) {
  const Frame frame("Lora::merge", where);
  const NamedTensors tied = branches_.empty()
                                ? NamedTensors()
                                : tied_parameters(Scope(branches_.front()->scope().tree_, ""));
  for (const auto& branch : branches_) {
    require(
        !tied.contains(join_path(parent_path(branch->scope().path()), "weight")),
        "the weight of '{}' is tied, so its adapter cannot be merged; leave it out of the targets",
        branch->layer.name);
    require(!is_quantized(branch->slot->weight.dtype()),
            "the weight of '{}' is {}, which would round its adapter away; load the model as f32",
            branch->layer.name, branch->slot->weight.dtype());
  }
  // They go one at a time, so that the model computes the same wherever memory may run out.
  for (; !branches_.empty(); branches_.pop_back()) {
    const Tensor& weight = branches_.back()->slot->weight;
    assign(weight, cast(branches_.back()->merged_weight(), weight.dtype()));
  }
  if (extras_) std::exchange(extras_, nullptr)->is_merged = true;
}

}  // namespace reel::nn
