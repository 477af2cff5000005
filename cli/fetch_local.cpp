#include <filesystem>

#include "fetch.hpp"
#include "reel/error.hpp"

namespace cli {

std::string fetch_model(const std::string& model, const std::string& /*revision*/,
                        Parts /*parts*/) {
  if (std::filesystem::exists(model)) return model;
  throw reel::Error("'" + model +
                    "' is not a folder or a file, and this reel was built without libcurl, so it "
                    "cannot download a model; download it first, and give its folder");
}

}  // namespace cli
