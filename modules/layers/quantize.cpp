#include "reel/nn/quantize.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "layers/adapter.hpp"
#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "layers/weight_mix.hpp"
#include "reel/autograd.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/views.hpp"
#include "reel/weights.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// The last input that a layer saw, and its x^T x. Layers that read one tensor share that product.
struct LastInput {
  Tensor x, moments;
};

/// Sits in a Linear's adapter slot, where it sees each input and changes no output.
class InputObserver final : public Adapter {
 public:
  explicit InputObserver(LastInput& last) : last_(last) {}

  Tensor add_to(Tensor y, const Tensor& x, const Pass* /*pass*/) const override {
    if (!last_.x.is(x)) {
      const Tensor rows = cast(reshape(x, {x.shape().first(-1).numel(), x.size(-1)}), DType::f32);
      last_ = {x, matmul(transpose(rows), rows)};
    }
    moments = moments.defined() ? moments + last_.moments : last_.moments;
    return y;
  }

  mutable Tensor moments;

 private:
  LastInput& last_;
};

struct LayerChange {
  Tensor weight;
  DType dtype;
  /// A weight that is calibrated has one.
  std::shared_ptr<AdapterSlot> slot{};

  void apply(const Tensor& moments) const {
    const Tensor values =
        moments.defined() ? reel::quantize(weight, dtype, moments) : cast(detach(weight), dtype);
    freeze(weight);
    rebind(weight, values);
  }
};

void calibrate_together(std::span<const LayerChange> changes, const std::function<void()>& run) {
  LastInput last;
  std::vector<std::shared_ptr<InputObserver>> observers;
  for (const LayerChange& change : changes) {
    change.slot->adapter = observers.emplace_back(std::make_shared<InputObserver>(last));
  }
  run();
  for (std::size_t i = 0; i < changes.size(); ++i) {
    changes[i].apply(std::exchange(observers[i], nullptr)->moments);
  }
}

}  // namespace

/// Finds a model's layers through its tree.
struct detail::LayerFinder {
  static std::vector<LayerChange> changes_for(const Scope& scope, DType dtype) {
    const auto slot_of = [&](const std::string& name) {
      const auto found = scope.tree_->adapter_slots.find(join_path(scope.path(), name));
      return found != scope.tree_->adapter_slots.end() ? found->second.lock() : nullptr;
    };
    const auto is_table = [&](const std::string& name) {
      const auto owner = scope.tree_->nearest_owner(parent_path(join_path(scope.path(), name)));
      return owner && std::string_view(owner->kind) == "Embedding";
    };
    const NamedTensors parameters = scope.parameters();
    std::vector<LayerWeight> weights;
    for (NamedTensor entry : parameters) {
      entry.aliases.push_back(entry.name);
      bool is_multiplied = false;
      for (const std::string& name : entry.aliases) {
        const auto slot = slot_of(name);
        require(!slot || slot->adapter.expired(), "'{}' has an adapter; merge it first", name);
        is_multiplied = is_multiplied || slot;
      }
      const bool is_looked_up = std::ranges::any_of(entry.aliases, is_table);
      if (!is_looked_up && !is_multiplied) continue;
      require(compute_dtype(entry.tensor.dtype()) == DType::f32,
              "a quantized weight takes f32 inputs, and '{}' is {}", entry.name,
              entry.tensor.dtype());
      weights.push_back({entry.name, entry.tensor.size(1), is_looked_up});
    }
    const std::map<std::string, DType> mix = weight_mix(weights, dtype);
    std::vector<LayerChange> changes;
    for (const LayerWeight& weight : weights) {
      const Tensor& values = parameters.at(weight.name);
      const auto own = mix.find(weight.name);
      if (own == mix.end() || own->second == values.dtype()) continue;
      // A table's rows are read one by one, so none can make up for its own errors.
      changes.push_back({values, own->second, weight.is_table ? nullptr : slot_of(weight.name)});
    }
    return changes;
  }
};

void quantize(Module& model, DType dtype, const QuantizeOptions& options, Where where) {
  const Frame frame("quantize", where);
  require(is_quantized(dtype), "the dtype must be quantized, such as q8_0 or q4_0, not {}", dtype);
  require_positive({{"calibration_bytes", options.calibration_bytes}});
  const NoGrad no_grad;
  const std::vector<LayerChange> changes = LayerFinder::changes_for(model.scope(), dtype);
  std::vector<LayerChange> group;
  std::vector<LayerChange> plain;
  Dim bytes = 0;
  for (const LayerChange& change : changes) {
    if (!options.calibrate || !change.slot) {
      plain.push_back(change);
      continue;
    }
    const Dim own = size_of(DType::f32, change.weight.size(1) * change.weight.size(1));
    if (!group.empty() && bytes + own > options.calibration_bytes) {
      calibrate_together(std::exchange(group, {}), options.calibrate);
      bytes = 0;
    }
    group.push_back(change);
    bytes += own;
  }
  if (!group.empty()) calibrate_together(group, options.calibrate);
  for (const LayerChange& change : plain) change.apply({});
}

}  // namespace reel::nn
