#include "mpi/cores.hpp"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "cpu/threads/cpu_quota.hpp"
#include "mpi/session.hpp"
#include "reel/runtime.hpp"

namespace reel::detail {
namespace {

constexpr int most_cores = 4096;

/// The result has a 1 for each core that this process may run on.
std::vector<int> own_cores() {
  std::vector<int> own(most_cores);
#ifdef __linux__
  cpu_set_t sets[most_cores / CPU_SETSIZE];
  if (sched_getaffinity(0, sizeof sets, sets) == 0) {
    for (int core = 0; core < most_cores; ++core) own[core] = CPU_ISSET_S(core, sizeof sets, sets);
    return own;
  }
#endif
  std::fill_n(own.begin(), std::min(omp_get_num_procs(), most_cores), 1);
  return own;
}

/// Once OpenMP binds its threads, the calling thread's cores are no longer the process's.
bool user_has_chosen() {
  return std::getenv("OMP_NUM_THREADS") != nullptr || omp_get_proc_bind() != omp_proc_bind_false ||
         threads() != host::default_threads();
}

}  // namespace

void share_cores(MPI_Comm comm) {
  const std::vector<int> own = own_cores();
  std::vector<int> ranks_on(most_cores);
  MPI_Comm machine = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  check_mpi(MPI_Allreduce(own.data(), ranks_on.data(), most_cores, MPI_INT, MPI_SUM, machine));
  int ranks = 1;
  MPI_Comm_size(machine, &ranks);
  MPI_Comm_free(&machine);
  if (user_has_chosen()) return;

  // The sum starts above zero, so that six thirds do not round down to one.
  double share = 1e-6;
  for (int core = 0; core < most_cores; ++core) {
    if (own[core] != 0) share += 1.0 / ranks_on[core];
  }
  auto count = static_cast<Dim>(share);
  // The ranks on one machine are taken to be in one container.
  if (const auto quota = host::cpu_quota()) count = std::min(count, *quota / ranks);
  set_threads(std::max<Dim>(count, 1));
}

}  // namespace reel::detail
