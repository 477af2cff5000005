#include "io/folders.hpp"

#include "io/scratch.hpp"

using namespace reel;
using namespace reel::test;
namespace fs = std::filesystem;

TEST_CASE_METHOD(Scratch, "only a file that is not there is absent") {
  CHECK_FALSE(detail::has_file(path));
  CHECK_REFUSED(detail::has_file(folder), "it is a folder");
  const std::string link = folder + "/link";
  fs::create_symlink("file", link);
  CHECK_REFUSED(detail::has_file(link), "is a link to 'file', which is not there");
  CHECK_REFUSED(read_text(link), "is a link to 'file', which is not there");
  CHECK_REFUSED(CheckpointFolder(link).restore({}), "is a link to 'file', which is not there");
  holding("");
  CHECK(detail::has_file(link));
  fs::create_symlink("loop", folder + "/loop");
  CHECK_REFUSED(detail::has_file(folder + "/loop"), "Too many levels of symbolic links");
}

TEST_CASE_METHOD(Scratch, "a hub cache's folder stands for the snapshot of its main branch") {
  const std::string model = folder + "/models--org--name";
  fs::create_directories(model + "/snapshots/aaa");
  CHECK(detail::snapshot_of(folder) == folder);
  CHECK(detail::snapshot_of(model) == model + "/snapshots/aaa");
  fs::create_directories(model + "/snapshots/bbb");
  CHECK_REFUSED(detail::snapshot_of(model), "has 2 snapshots and no refs/main");
  fs::create_directories(model + "/refs");
  write_file(model + "/refs/main", "bbb\n");
  CHECK(detail::snapshot_of(model + "/") == model + "/snapshots/bbb");
  write_file(model + "/refs/main", "..");
  CHECK_REFUSED(detail::snapshot_of(model), "names the snapshot '..', which is not there");
}

TEST_CASE_METHOD(Scratch, "an update replaces a link, keeps permissions, and refuses a folder") {
  const fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(holding("shared"), own);
  fs::create_symlink("file", folder + "/link");
  fs::create_directory(folder + "/sub");
  {
    detail::FolderUpdate update(folder);
    CHECK_REFUSED(detail::FolderUpdate(folder), "another save");
    CHECK_REFUSED(update.remove("sub"), "it is a folder");
    write_file(update.stage("link"), "mine");
    write_file(update.stage("sub/inner"), "deep");
    update.commit();
  }
  CHECK(bytes() == "shared");
  CHECK(read_text(folder + "/link") == "mine");
  CHECK(read_text(folder + "/sub/inner") == "deep");
  CHECK(file_count() == 3);

  detail::FolderUpdate update(folder);
  write_file(update.stage("file"), "new");
  update.commit();
  CHECK(fs::status(path).permissions() == own);
}

TEST_CASE_METHOD(Scratch, "an update that is not committed leaves not even its new folder") {
  write_file(detail::FolderUpdate(path).stage("a"), "lost");
  CHECK(file_count() == 0);
}
