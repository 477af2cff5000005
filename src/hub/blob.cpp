#include "hub/blob.hpp"

#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/require.hpp"
#include "hub/cache.hpp"

namespace reel::detail {
namespace {

/// The hub's etag is a large file's SHA-256, and a small one's SHA-1 as git hashes a blob.
std::string etag_of(const InputFile& file, bool is_git_blob) {
  constexpr Dim block_bytes = 1 << 20;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const auto check = [](int result) { require(result == 1, "libcrypto cannot compute a hash"); };
  const auto add = [&](const std::string& bytes) {
    check(EVP_DigestUpdate(hash.get(), bytes.data(), bytes.size()));
  };
  if (hash == nullptr) throw std::bad_alloc();
  check(EVP_DigestInit_ex(hash.get(), is_git_blob ? EVP_sha1() : EVP_sha256(), nullptr));
  const Dim size = file.size();
  if (is_git_blob) add(fmt::format("blob {}", size) + '\0');
  for (Dim done = 0; done < size; done += block_bytes) {
    add(file.read(done, std::min(block_bytes, size - done)));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned count = 0;
  check(EVP_DigestFinal_ex(hash.get(), digest.data(), &count));
  std::string digits;
  for (unsigned i = 0; i < count; ++i) digits += fmt::format("{:02x}", digest[i]);
  return digits;
}

}  // namespace

PartialBlob::PartialBlob(std::filesystem::path path)
    : path_(std::move(path)), partial_(path_.string() + ".incomplete") {
  make_folder(path_.parent_path());
  stream_.reset(std::fopen(partial_.c_str(), "ae"));
  require_done(stream_ != nullptr, "write", partial_);
  size_ = InputFile(partial_).size();
}

void PartialBlob::require_room(Dim size) const {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(partial_, unknown);
  // Some network file systems report no size at all.
  if (unknown || space.capacity == 0 || size <= size_) return;
  require(space.available >= static_cast<std::uintmax_t>(size - size_),
          "the download needs {} more bytes, and '{}' has {} free", size - size_,
          path_.parent_path().string(), space.available);
}

void PartialBlob::append(std::string_view bytes) {
  require_done(std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) == bytes.size(), "write",
               partial_);
  size_ += std::ssize(bytes);
}

void PartialBlob::clear() {
  require_done(std::fflush(stream_.get()) == 0 && ftruncate(fileno(stream_.get()), 0) == 0, "write",
               partial_);
  size_ = 0;
}

bool PartialBlob::verify_and_commit() {
  require_done(std::fflush(stream_.get()) == 0, "write", partial_);
  const std::string etag = path_.filename();
  if (etag_of(InputFile(partial_), etag.size() == 40) != etag) {
    clear();
    return false;
  }
  require_done(fsync(fileno(stream_.get())) == 0, "write", partial_);
  require_done(std::rename(partial_.c_str(), path_.c_str()) == 0, "write", path_);
  return true;
}

}  // namespace reel::detail
