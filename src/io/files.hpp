#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/system_error.hpp"
#include "reel/shape.hpp"

// Files as bytes. Every failure throws an Error with the path and the system's reason.
namespace reel::detail {

struct CloseStream {
  void operator()(std::FILE* stream) const { (void)std::fclose(stream); }
};
using Stream = std::unique_ptr<std::FILE, CloseStream>;

/// Throws "cannot <action> '<path>': <errno's text>".
[[noreturn]] void refuse_with_errno(const char* action, const std::string& path);

/// Throws for a link that leads nowhere, which must not pass for an absent file.
void require_not_dangling(const std::string& path);

/// Whether `name` has been neither removed nor replaced since `stream` was opened by it.
bool still_names(const std::filesystem::path& name, const Stream& stream);

/// Makes a rename outlast a power cut. That some file systems cannot is no failure.
bool sync_folder_of(const std::filesystem::path& file);

class InputFile {
 public:
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }

  // These throw for a pipe.
  Dim size() const;
  /// The caller has checked `count` against the size.
  std::string read(Dim offset, Dim count) const;
  /// The same bytes, mapped until the pointer goes. A write to them never reaches the file.
  std::shared_ptr<std::byte> map(Dim offset, Dim count) const;

 private:
  void check(bool succeeded) const;

  std::string path_;
  Stream stream_;
};

/// A file that takes the place of the one at its path on `commit`, whole or not at all.
/// A pipe, a device or an open descriptor cannot be replaced, and is written to directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// Writes over the file's first bytes. Throws for one that is written to directly.
  void rewrite_start(std::string_view bytes);
  void commit();

 private:
  void check(bool succeeded) const;
  void open_temporary();

  std::string path_;
  /// `path_` with its links followed.
  std::filesystem::path target_;
  /// Empty unless it exists.
  std::filesystem::path temporary_;
  Stream stream_;
};

/// Makes a folder and those above it, to outlast a power cut. It may exist already.
void make_folder(const std::filesystem::path& path);

/// What a folder holds, in no order. Nothing, if it does not exist.
std::vector<std::string> names_in(const std::string& folder);

/// Removes the temporary files of OutputFiles whose processes have died.
void remove_stale_temporaries(const std::string& folder);

}  // namespace reel::detail
