#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <optional>

#include "fetch.hpp"
#include "reel/hub.hpp"
#include "reel/train/progress.hpp"

namespace cli {
namespace {

/// Names each file as it starts, and follows a large one with a bar that counts megabytes.
class DownloadProgress {
 public:
  void update(const reel::hub::Progress& now) {
    constexpr reel::Dim megabyte = 1'000'000;
    const reel::Dim total = now.total_bytes / megabyte;
    const reel::Dim done = std::min(now.bytes / megabyte, total);
    if (now.file != file_ || done < done_) {
      bar_.reset();
      file_ = now.file;
      done_ = done;
      std::cerr << "Downloading " << file_
                << (total > 0 ? " (" + std::to_string(total) + " MB)\n" : "\n");
      const reel::train::ProgressOptions options{.stream = &std::cerr, .unit = "MB", .label = "MB"};
      if (total >= 10) bar_.emplace(total, options, done);
    }
    if (bar_ && done > done_) bar_->update(done);
    done_ = done;
  }

 private:
  std::string file_;
  reel::Dim done_ = 0;
  std::optional<reel::train::Progress> bar_;
};

bool shows_progress() {
  const char* value = std::getenv("HF_HUB_DISABLE_PROGRESS_BARS");
  const auto words = {"1", "on", "yes", "true"};
  return value == nullptr || std::none_of(words.begin(), words.end(), [&](const char* word) {
           return strcasecmp(value, word) == 0;
         });
}

}  // namespace

std::string fetch_model(const std::string& model, const std::string& revision, Parts parts) {
  DownloadProgress progress;
  reel::hub::Options options{.revision = revision, .weights = parts == Parts::all, .base = false};
  if (shows_progress()) options.progress = [&](const auto& now) { progress.update(now); };
  return reel::hub::resolve(model, options);
}

}  // namespace cli
