#pragma once

#include <reel/train.hpp>

#include "../v1/expect.hpp"

namespace reel::compatibility::v2 {

/// To be true, `got` must be a number.
inline bool is_close(double got, double want, double tolerance = 1e-4) {
  return std::abs(got - want) <= tolerance;
}

/// Readers for made-up images and recordings, whose values follow from a file's first byte.
train::MediaOptions made_up_media();

// Each runs in an empty folder. `files` is that of the stored files.
void use_ops();
void use_layers();
void use_models();
void use_files();
void use_text(const std::string& files);
void use_training();
void use_pretrained(const std::string& files);
void use_tasks(const std::string& files);
void use_decoding(const std::string& files);
void open_stored_files(const std::string& files);
/// How the stored files were made.
void write_stored_files(const std::string& files);

}  // namespace reel::compatibility::v2
