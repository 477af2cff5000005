#include "epochs.hpp"

#include <algorithm>
#include <filesystem>

namespace example {

Epochs::Epochs(const std::string& out, Dim kept) : folder_(out + "/epochs"), kept_(kept) {}

void Epochs::add(double validation_loss, const reel::NamedTensors& weights) {
  std::filesystem::create_directories(folder_);
  reel::save(weights, path(count() + 1));
  losses = reel::concat({losses, reel::from_values<double>({validation_loss})}, 0);
  // A resumed run gets at least this far again, so it will not miss the older ones.
  std::filesystem::remove(path(count() - kept_));
}

Dim Epochs::without_gain() const {
  return count() == 0 ? 0 : count() - 1 - argmax(-losses).item<Dim>();
}

Epochs::Mean Epochs::mean_with(const reel::NamedTensors& last) const {
  reel::Average average;
  Dim epochs = 1;
  for (Dim epoch = std::max<Dim>(count() - kept_, 0) + 1; epoch < count(); ++epoch) {
    try {
      average.add(reel::load(path(epoch)));
      ++epochs;
    } catch (const reel::Error& error) {
      fmt::print(stderr, "Leaving epoch {} out of the mean: {}\n", epoch, error.reason());
    }
  }
  average.add(last);
  return {average.mean(), epochs};
}

std::string Epochs::path(Dim epoch) const {
  return fmt::format("{}/{}.safetensors", folder_, epoch);
}

}  // namespace example
