#include "mpi/session.hpp"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "core/lifetime.hpp"
#include "core/require.hpp"

namespace reel::detail {
namespace {

struct Session {
  std::mutex mutex;
  bool started = false;
  bool must_abort = false;
  /// The farewells are in the order of their making, which is the same on all ranks.
  std::vector<std::pair<const void*, std::function<void()>>> farewells;
};

/// Its mutex is not held across a fork, as MPI itself forks while `start_mpi` has it.
Session& session() {
  return per_process([] { return Session(); });
}

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

int before_finalize(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  // The launcher may end this process as soon as another has exited.
  std::fflush(nullptr);
  for (auto left = std::exchange(session().farewells, {}); !left.empty(); left.pop_back()) {
    left.back().second();
  }
  if (session().must_abort) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  return MPI_SUCCESS;
}

}  // namespace

void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, text, &length);
  refuse("MPI failed: {}", std::string(text));
}

void start_mpi() {
  const std::lock_guard lock(session().mutex);
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized == 0) {
    int level = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
    std::atexit([] {
      if (!is_finalized()) MPI_Finalize();
    });
  }
  require_mpi_usable();
  if (std::exchange(session().started, true)) return;
  // MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while all of MPI still works.
  int key = 0;
  check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, before_finalize, &key, nullptr));
  check_mpi(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr));
}

void require_mpi_usable() {
  require(!is_finalized(), "MPI has been finalised, and cannot start again");
  int level = 0;
  int is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  require(is_main != 0 || level >= MPI_THREAD_SERIALIZED,
          "only the thread that initialised MPI may call it; ask MPI_Init_thread for "
          "MPI_THREAD_SERIALIZED");
}

void at_finalize(const void* owner, std::function<void()> farewell) {
  const std::lock_guard lock(session().mutex);
  session().farewells.emplace_back(owner, std::move(farewell));
}

void cancel_at_finalize(const void* owner) {
  const std::lock_guard lock(session().mutex);
  std::erase_if(session().farewells, [&](const auto& entry) { return entry.first == owner; });
}

void abort_at_finalize() {
  const std::lock_guard lock(session().mutex);
  session().must_abort = true;
}

}  // namespace reel::detail
