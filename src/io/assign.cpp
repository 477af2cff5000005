#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/layout.hpp"
#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "reel/modes.hpp"
#include "reel/named_tensors.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"

namespace reel {

using namespace detail;

namespace {

/// One destination, and the sources that go by any of its names.
struct Transfer {
  const NamedTensor* destination;
  std::vector<NamedTensor> sources{};
};

/// The views are taken early, as that of a packed weight allocates.
struct Write {
  Tensor destination, values;
  View to, from;
};

/// The names with one kind of fault, of which a message shows the first few.
class Faults {
 public:
  explicit Faults(const char* kind) : kind_(kind) {}

  void add(const std::string& name, const std::string& detail = "") {
    if (++count_ <= most_shown)
      list_ += fmt::format("{}'{}'{}", count_ > 1 ? ", " : "", name, detail);
  }

  void report(std::string& message) const {
    if (count_ == 0) return;
    message += fmt::format("; {}: {}", kind_, list_);
    if (count_ > most_shown) message += fmt::format(" and {} more", count_ - most_shown);
  }

 private:
  static constexpr Dim most_shown = 8;
  const char* kind_;
  std::string list_;
  Dim count_ = 0;
};

std::vector<std::string> all_names(const NamedTensor& entry) {
  std::vector<std::string> names{entry.name};
  names.insert(names.end(), entry.aliases.begin(), entry.aliases.end());
  return names;
}

/// A tensor that is listed twice is one destination, just as one with aliases is.
std::vector<Transfer> pair_up(const NamedTensors& destinations, const NamedTensors& sources) {
  std::vector<Transfer> transfers;
  std::unordered_map<const TensorImpl*, std::size_t> places;
  for (const NamedTensor& entry : destinations) {
    const auto [place, is_new] = places.emplace(&impl(entry.tensor), transfers.size());
    if (is_new) transfers.push_back({&entry});
    for (const std::string& name : all_names(entry)) {
      if (sources.contains(name))
        transfers[place->second].sources.push_back({name, sources.at(name)});
    }
  }
  return transfers;
}

bool fits(const Tensor& source, const Tensor& destination) {
  const bool converts = is_floating(source.dtype()) && is_floating(destination.dtype());
  return source.shape() == destination.shape() &&
         (converts || source.dtype() == destination.dtype());
}

void require_matching(const std::vector<Transfer>& transfers, const NamedTensors& destinations,
                      const NamedTensors& sources, const AssignOptions& options) {
  Faults missing("missing from the source");
  Faults extra("extra in the source");
  Faults misshapen("of another shape or dtype");
  for (const auto& [destination, candidates] : transfers) {
    const Tensor& x = destination->tensor;
    if (candidates.empty() && !options.allow_missing) missing.add(destination->name);
    for (const NamedTensor& source : candidates) {
      if (fits(source.tensor, x)) continue;
      misshapen.add(source.name,
                    fmt::format(" ({}{} into {}{})", shown(source.tensor.dtype()),
                                shown(source.tensor.shape()), shown(x.dtype()), shown(x.shape())));
    }
  }
  for (const NamedTensor& source : sources) {
    bool is_wanted = options.allow_extra;
    for (const std::string& name : all_names(source)) is_wanted |= destinations.contains(name);
    if (!is_wanted) extra.add(source.name);
  }
  std::string message;
  for (const Faults* faults : {&missing, &extra, &misshapen}) faults->report(message);
  require(message.empty(), "nothing was assigned{}", message);
  // Allowing both would let a wrong prefix pass for a load.
  const auto is_unmatched = [](const Transfer& transfer) { return transfer.sources.empty(); };
  if (!destinations.empty() && !sources.empty() && std::ranges::all_of(transfers, is_unmatched)) {
    refuse("nothing was assigned; no name is on both sides, which start with '{}' and '{}'",
           destinations.begin()->name, sources.begin()->name);
  }
}

bool same_values(const Tensor& a, const Tensor& b) {
  const DType wide = compute_dtype(a.dtype());
  if (wide != a.dtype()) return same_values(cast(a, wide), cast(b, wide));
  return a.is(b) || all((a == b) | ((a != a) & (b != b))).item<bool>();
}

/// What to write, in the destination's dtype and on its device.
Tensor agreed_values(const Transfer& transfer) {
  const Tensor& x = transfer.destination->tensor;
  require(!repeats_elements(x.shape(), x.strides()),
          "nothing was assigned; '{}' is an expanded view, which cannot be written to",
          transfer.destination->name);
  Tensor agreed;
  for (const NamedTensor& source : transfer.sources) {
    const Tensor values = to_device(cast(source.tensor, x.dtype()), x.device());
    require(!agreed.defined() || same_values(agreed, values),
            "nothing was assigned; '{}' and '{}' are tied, but differ in the source",
            transfer.sources.front().name, source.name);
    agreed = values;
  }
  return agreed;
}

}  // namespace

void assign(const NamedTensors& destinations, const NamedTensors& sources,
            const AssignOptions& options, Where where) {
  const Frame frame("assign", where);
  const NoGrad no_grad;
  const std::vector<Transfer> transfers = pair_up(destinations, sources);
  require_matching(transfers, destinations, sources, options);

  std::vector<Write> writes;
  std::unordered_set<const Storage*> written;
  for (const Transfer& transfer : transfers) {
    if (transfer.sources.empty()) continue;
    const Tensor& x = transfer.destination->tensor;
    const Tensor values = agreed_values(transfer);
    written.insert(impl(x).storage.get());
    // A source that an earlier write would overwrite, as in a swap, is read first. Wrapped buffers
    // may overlap in any way.
    const Storage* source = impl(values).storage.get();
    const bool at_risk = written.contains(source) || !source->owned || !impl(x).storage->owned;
    const Tensor kept = at_risk ? clone(values) : values;
    writes.push_back({x, kept, view(x), view(kept)});
  }
  // Nothing is allocated from here on, so a lack of memory cannot stop it halfway.
  for (const Write& write : writes) {
    backend(write.destination).copy(write.from, write.to);
    mark_written(write.destination);
  }
}

}  // namespace reel
