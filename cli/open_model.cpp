#include "open_model.hpp"

#include <future>

#include "reel/runtime.hpp"

namespace cli {

ModelSource locate(const ModelFlags& flags, const Frontend& frontend, Parts parts) {
  ModelSource source{flags.model, {.adapter = flags.adapter, .map = frontend.maps_weights}};
  for (const reel::DType dtype : weight_dtypes) {
    if (to_string(dtype) == flags.weights) source.options.dtype = dtype;
  }
  if (!frontend.fetch) return source;
  source.path = frontend.fetch(flags.model, "", parts);
  if (!flags.adapter.empty()) source.options.adapter = frontend.fetch(flags.adapter, "", parts);
  // A verb may look for an adapter's base twice, and the hub is asked once.
  source.options.find_base = [&frontend, parts, found = std::make_shared<std::string>()](
                                 const std::string& name, const std::string& revision) {
    try {
      if (found->empty()) *found = frontend.fetch(name, revision, parts);
    } catch (const reel::Error& error) {
      throw reel::Error("the adapter needs its base model, but " + std::string(error.reason()) +
                        "; or give that model as --model, and the adapter as --adapter");
    }
    return *found;
  };
  return source;
}

// A tokenizer takes longer to load than mapped weights do, so the two load side by side.
Model open_model(const ModelFlags& flags, const Frontend& frontend) {
  const ModelSource source = locate(flags, frontend);
  const std::string path = reel::nn::Pretrained::find_tokenizer(source.path, source.options);
  const auto policy =
      reel::threads() > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred;
  auto tokenizer = std::async(policy, [&path] { return reel::Tokenizer::load(path); });
  return {reel::nn::Pretrained::load(source.path, source.options), tokenizer.get()};
}

}  // namespace cli
