#pragma once

#include "file_faults.hpp"
#include "text_flags.hpp"

// What the verbs share for models of images.
namespace cli {

/// The paths of images, which stand in for --file's texts.
void add_images_argument(CLI::App& verb, TextFlags& flags);

/// Whether the model is one of images. Throws if the flags do not suit its kind.
bool takes_images(const ModelSource& source, const TextFlags& flags);

/// Any such model embeds. Throws if it is to classify, and was not trained to.
reel::nn::Pretrained open_image_model(ModelSource source, reel::nn::Task task);

/// The arguments, or else the lines of --file.
std::vector<std::string> image_paths(const TextFlags& flags);

/// Hands `work` a few images at a time, with their places among the paths. Those that cannot be
/// read go to `faults`.
void for_each_batch(
    const reel::nn::Pretrained& model, const std::vector<std::string>& paths, FileFaults& faults,
    const std::function<void(const reel::Tensor& images, const std::vector<Dim>& places)>& work);

}  // namespace cli
