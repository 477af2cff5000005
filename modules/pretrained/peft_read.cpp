#include <algorithm>

#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "pretrained/folder.hpp"
#include "pretrained/heads.hpp"
#include "pretrained/mismatches.hpp"
#include "pretrained/peft.hpp"
#include "pretrained/peft_config.hpp"
#include "pretrained/weights.hpp"
#include "reel/autograd.hpp"
#include "reel/io.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

/// An adapter's tensors by their names in the model, without the wrappers' that PEFT adds.
class PeftTensors {
 public:
  PeftTensors(const ModelSpec& spec, const std::string& folder, Device device) {
    for (const auto& subfolder : spec.architecture.subfolders) {
      const std::string name = file_in(subfolder.first, weights_file);
      if (folder_has(folder, name))
        add_file(spec, file_in(folder, name), subfolder.first + "/", device);
    }
    add_file(spec, file_in(folder, adapter_weights_file), "", device);
  }

  /// The tensor is undefined if there is none.
  Tensor find(const std::string& name) const {
    return left_.contains(name) ? left_.at(name).tensor : Tensor();
  }

  void discard(const std::string& name) { left_.erase(name); }

  /// The result is undefined if the tensor is missing or misshapen, which `finish` then reports.
  Tensor take(const std::string& name, const Shape& shape) {
    const auto entry = left_.extract(name);
    if (!entry) {
      mismatches_.add_missing(peft_prefix + name);
      return {};
    }
    const Tensor& tensor = entry.mapped().tensor;
    mismatches_.compare(entry.mapped().name, tensor.shape(), shape);
    return tensor.shape() == shape ? tensor : Tensor();
  }

  /// Throws unless every tensor was taken, and fitted.
  void finish(const std::string& folder) {
    for (const auto& entry : left_) mismatches_.add_extra(entry.second.name);
    mismatches_.require_none(fmt::format("the adapter in '{}' does not fit the model", folder));
  }

 private:
  void add_file(const ModelSpec& spec, const std::string& path, const std::string& prefix,
                Device device) {
    for (const NamedTensor& entry : load(path, {.device = device})) {
      require(is_floating(entry.tensor.dtype()), "'{}' in '{}' is {}, and weights must be floating",
              entry.name, path, entry.tensor.dtype());
      // Beside a saved module, some releases of PEFT also keep the one that it replaces.
      if (entry.name.find(".original_module.") != std::string::npos) continue;
      std::string name = "." + entry.name + ".";
      for (const std::string_view wrapper : {".base_model.model.", "._orig_mod.", ".base_layer.",
                                             ".modules_to_save.", ".token_adapter.", ".default."}) {
        if (const std::size_t at = name.find(wrapper); at != std::string::npos) {
          name.erase(at, wrapper.size() - 1);
        }
      }
      name = spec.full_name(name.substr(1, name.size() - 2).insert(0, prefix));
      if (spec.is_idle(name)) continue;
      if (!left_.contains(name) || entry.name.find(".modules_to_save.") != std::string::npos) {
        left_[name] = entry;
      }
    }
  }

  std::map<std::string, NamedTensor> left_;
  Mismatches mismatches_;
};

/// What an adapter does to one stored weight. Each tensor may be undefined.
struct WeightChange {
  Tensor whole{};
  bool is_trained = false;
  LoraLayer lora{};
  /// New values for some rows of a table.
  std::vector<Dim> tokens{};
  Tensor token_rows{};
};

using WeightChanges = std::map<std::string, WeightChange>;

LoraLayer take_lora(const StoredWeight& weight, const PeftConfig& config, PeftTensors& tensors) {
  const bool is_table = weight.layout == WeightLayout::table;
  const std::string a = weight.module + (is_table ? ".lora_embedding_A" : ".lora_A.weight");
  const std::string b = weight.module + (is_table ? ".lora_embedding_B" : ".lora_B.weight");
  if (!tensors.find(a).defined() && !tensors.find(b).defined()) return {};
  // With ensure_weight_tying, a tied head has an adapter that the targets do not list.
  const bool is_tied = !weight.tied_to.empty() && config.settings().is_on("ensure_weight_tying");
  if (!is_tied && !config.targets(weight.module)) {
    tensors.discard(a);
    tensors.discard(b);
    return {};
  }
  const Dim rank = config.rank(weight.module);
  const Dim in = weight.shape[weight.layout == WeightLayout::plain ? 1 : 0];
  const Dim out = weight.shape.numel() / in;
  return {weight.module, tensors.take(a, {rank, in}), tensors.take(b, {out, rank}),
          config.scale(weight.module)};
}

/// `old_shape` is the weight's in the base model, whose vocabulary may be another.
WeightChange take_change(const StoredWeight& weight, const Shape& old_shape,
                         const PeftConfig& config, PeftTensors& tensors) {
  const Settings& settings = config.settings();
  const bool is_saved = config.saves(weight.module);
  const bool is_stored = tensors.find(weight.name).defined();
  const bool follows_tie = !weight.tied_to.empty() && settings.is_on("ensure_weight_tying");
  settings.expect(is_stored || !is_saved || follows_tie, "modules_to_save",
                  fmt::format("and the adapter lacks '{}'", weight.name));
  WeightChange change;
  if (is_stored || (weight.shape != old_shape && weight.tied_to.empty())) {
    change.whole = tensors.take(weight.name, weight.shape);
    change.is_trained =
        is_saved || (weight.name.ends_with(".bias") && settings.text("bias", "none") != "none");
  }
  if (weight.shape.size() != 2) return change;
  change.lora = take_lora(weight, config, tensors);
  const std::string rows = weight.module + ".trainable_tokens_delta";
  if (!weight.tied_to.empty()) tensors.discard(rows);
  if (tensors.find(rows).defined()) {
    change.tokens = config.trainable_tokens(weight.module);
    for (const Dim token : change.tokens) {
      settings.expect(token < weight.shape[0], "trainable_token_indices",
                      "which is past the table");
    }
    change.token_rows = tensors.take(rows, {std::ssize(change.tokens), weight.shape[1]});
  }
  return change;
}

/// The weight as the adapter has it so far.
Tensor values_of(const StoredWeight& weight, const WeightChange& change,
                 const NamedTensors& parameters) {
  return change.whole.defined() ? change.whole : weight.joined(parameters);
}

void put_in_token_rows(const StoredWeight& weight, WeightChange& change,
                       const NamedTensors& parameters) {
  if (!change.token_rows.defined()) return;
  change.whole = clone(values_of(weight, change, parameters));
  const Tensor rows = cast(change.token_rows, change.whole.dtype());
  for (Dim i = 0; i < rows.size(0); ++i) {
    assign(select(change.whole, 0, change.tokens[i]), select(rows, 0, i));
  }
}

/// A Lora fits only Linear layers, so a table's adapter is added into the table.
void merge_into_table(const StoredWeight& weight, WeightChange& change,
                      const NamedTensors& parameters) {
  if (weight.layout != WeightLayout::table || !change.lora.a.defined()) return;
  const LoraLayer lora = std::exchange(change.lora, {});
  const DType dtype = compute_dtype(parameters.at(weight.parts[0].name).dtype());
  change.whole = cast(values_of(weight, change, parameters), dtype) +
                 transpose(matmul(cast(lora.b, dtype) * lora.scale, cast(lora.a, dtype)));
  change.whole = contiguous(change.whole);
  change.is_trained = true;
}

/// Gives a tied head and its table the values that PEFT does. Returns whether they stay tied: a
/// saved module is a copy, and so comes apart from the other unless ensure_weight_tying is set.
bool settle_tie(const StoredWeight& table_weight, WeightChange& table, WeightChange& head,
                const PeftConfig& config, const NamedTensors& parameters) {
  const bool is_ensured = config.settings().is_on("ensure_weight_tying");
  if (is_ensured) table.is_trained = std::exchange(head.is_trained, false) || table.is_trained;
  // What is not a saved module is loaded into the one shared weight, the head's last.
  WeightChange shared{.tokens = table.tokens, .token_rows = std::exchange(table.token_rows, {})};
  if (!table.is_trained || is_ensured) shared.whole = table.whole;
  if (!head.is_trained && head.whole.defined()) shared.whole = head.whole;
  put_in_token_rows(table_weight, shared, parameters);
  if (!table.is_trained || is_ensured) table.whole = shared.whole;

  const bool stays_tied =
      !table.lora.a.defined() && (is_ensured || (!table.is_trained && !head.is_trained));
  if (!head.is_trained) head.whole = stays_tied ? Tensor() : shared.whole;
  return stays_tied;
}

/// Adds an adapter for each of the weight's parts. A part does without the ranks that only the
/// other parts use, which undoes what writing did.
void split_into(std::vector<LoraLayer>& layers, const StoredWeight& weight,
                const LoraLayer& whole) {
  const Tensor is_used = cast(whole.b, DType::f64) != 0;
  const std::vector<bool> by_any = any(is_used, 0).to_vector<bool>();
  for (const WeightPart& part : weight.parts) {
    const std::vector<bool> by_part =
        any(slice(is_used, 0, part.start, part.stop), 0).to_vector<bool>();
    std::vector<Dim> ranks;
    for (Dim rank = 0; rank < std::ssize(by_any); ++rank) {
      if (by_part[rank] || !by_any[rank]) ranks.push_back(rank);
    }
    if (ranks.empty()) continue;
    const Tensor kept = to_device(from_values(ranks), whole.a.device());
    layers.push_back({std::string(parent_path(part.name)), index_select(whole.a, 0, kept),
                      index_select(slice(whole.b, 0, part.start, part.stop), 1, kept),
                      whole.scale});
  }
}

void add_change(StoredAdapter& adapter, const StoredWeight& weight, const WeightChange& change,
                const NamedTensors& parameters) {
  if (change.lora.a.defined()) split_into(adapter.layers, weight, change.lora);
  if (!change.whole.defined()) return;
  // PEFT also stores unchanged copies of the table and the head when either is a target.
  if (!change.is_trained && same_values(change.whole, weight.joined(parameters))) return;
  for (const WeightPart& part : weight.parts) {
    adapter.whole.add({part.name, contiguous(weight.part_of(change.whole, part))});
    if (change.is_trained) adapter.trained.insert(part.name);
  }
}

void require_adapter_files(const std::string& folder) {
  require(folder_has(folder, adapter_config_file), "'{}' has no {}", folder, adapter_config_file);
  require(
      folder_has(folder, adapter_weights_file), "'{}' has no {}{}", folder, adapter_weights_file,
      folder_has(folder, adapter_pickle_file) ? "; convert adapter_model.bin with save_pretrained"
                                              : "");
}

/// An adapter for embeddings has no logits, and so may lie under any head.
void require_same_head(const ModelSpec& spec, const std::string& folder) {
  const std::optional<Head>& own = spec.architecture.head;
  const std::optional<Head> theirs = own ? adapter_head(folder, own) : std::nullopt;
  require(!theirs || theirs->task == Task::embed || same_outputs(*own, *theirs),
          "the adapter in '{}' has a head for another task or other labels; load its folder as a "
          "model and ask for no other head, or merge it first",
          folder);
}

}  // namespace

StoredAdapter read_adapter(const ModelSpec& spec, const NamedTensors& parameters,
                           const std::string& folder) {
  const NoGrad no_grad;
  const MixedPrecision exact(Precision::full);
  require_adapter_files(folder);
  require_same_head(spec, folder);
  const PeftConfig config(file_in(folder, adapter_config_file));
  PeftTensors tensors(spec, folder, parameters.begin()->tensor.device());

  // A fine-tune that added tokens stores its larger table.
  const Tensor table = spec.has_tokens() ? tensors.find(spec.token_table().name) : Tensor();
  const bool has_table = table.defined() && table.rank() == 2 && table.size(0) > 0;
  const Dim vocab = has_table ? table.size(0) : spec.vocab();
  const ModelSpec resized = spec.with_table(vocab, spec.is_tied());

  WeightChanges changes;
  for (std::size_t i = 0; i < resized.weights.size(); ++i) {
    const StoredWeight& weight = resized.weights[i];
    const StoredWeight loaded = spec.as_loaded(weight);
    const bool is_renamed = tensors.find(loaded.name).defined() ||
                            tensors.find(loaded.module + ".lora_A.weight").defined();
    changes[weight.name] =
        take_change(is_renamed ? loaded : weight, spec.weights[i].shape, config, tensors);
  }
  tensors.finish(folder);

  bool tie = spec.is_tied();
  for (const StoredWeight& weight : resized.weights) {
    if (weight.tied_to.empty()) continue;
    tie = settle_tie(resized.token_table(), changes[weight.tied_to], changes[weight.name], config,
                     parameters);
    require(tie || vocab == spec.vocab() || changes[weight.name].whole.defined(),
            "the adapter in '{}' changes the vocabulary, and lacks '{}'", folder, weight.name);
  }
  StoredAdapter adapter{.spec = resized.with_table(vocab, tie),
                        .dropout = config.settings().probability("lora_dropout", 0)};
  for (const StoredWeight& weight : resized.weights) {
    WeightChange& change = changes[weight.name];
    put_in_token_rows(weight, change, parameters);
    merge_into_table(weight, change, parameters);
    add_change(adapter, weight, change, parameters);
  }
  require(!adapter.layers.empty() || !adapter.whole.empty(),
          "the adapter in '{}' has no tensors for its target_modules", folder);
  return adapter;
}

}  // namespace reel::nn::detail
