// Jobs that begin or end in unusual ways. jobs.cmake runs each, and reads what it prints.
#include <mpi.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <thread>

#include "reel/autograd.hpp"
#include "reel/mpi.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/runtime.hpp"

using namespace reel;

namespace {

void report(const std::string& line) { std::fprintf(stderr, "%s\n", line.c_str()); }

void fail_on_rank_1(const mpi::World& world) {
  if (world.rank() == 1) throw std::runtime_error("the disk is full");
}

int status_of(const std::function<void()>& work) {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    report(error.what());
    return 1;
  }
}

/// Rank 1 fails when the first of two buckets is already under way.
void fail_in_backward(const mpi::World& world) {
  const Tensor a = variable(ones({2}));
  const Tensor b = variable(ones({2}));
  mpi::DataParallel parallel(world, {{"a", a}, {"b", b}}, {.bucket_bytes = 1});
  int runs = 0;
  const Tensor first = checkpoint([&] {
    if (++runs == 2) fail_on_rank_1(world);
    return a * a * a;
  });
  (void)parallel.backward(sum(first * b), 1);
}

/// Each half of the ranks is a world, which outlives the program's own MPI_Finalize.
int use_own_mpi() {
  int level = 0;
  int rank = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &half);
  const mpi::World world({.communicator = MPI_Comm_c2f(half)});
  const auto total = world.all_reduce(full({}, rank, {DType::i64})).item<Dim>();
  report("the half's ranks add up to " + std::to_string(total));
  std::thread([&] { status_of([&] { world.barrier(); }); }).join();
  status_of([] { mpi::World({.communicator = MPI_Comm_c2f(MPI_COMM_NULL)}); });
  MPI_Finalize();
  status_of([&] { world.barrier(); });
  return 0;
}

const std::map<std::string, std::function<int()>> jobs{
    {"threads",
     [] {
       const mpi::World world;
       report(std::to_string(threads()) + " threads on each of " + std::to_string(world.size()));
       return 0;
     }},
    {"default_threads",
     [] {
       report(std::to_string(threads()));
       return 0;
     }},
    {"own_mpi", use_own_mpi},
    {"caught_outside",
     [] {
       return status_of([] {
         const mpi::World world;
         fail_on_rank_1(world);
         world.barrier();
       });
     }},
    {"caught_inside",
     [] {
       const mpi::World world;
       return status_of([&] {
         fail_on_rank_1(world);
         world.barrier();
       });
     }},
    {"exit",
     [] {
       const mpi::World world;
       if (status_of([&] { fail_on_rank_1(world); }) != 0) std::exit(1);
       return status_of([&] { world.barrier(); });
     }},
    {"others_busy",
     [] {
       return status_of([] {
         const mpi::World world({.grace_seconds = 0.05});
         fail_on_rank_1(world);
         std::this_thread::sleep_for(std::chrono::hours(1));
       });
     }},
    {"in_backward",
     [] {
       MPI_Init(nullptr, nullptr);
       const mpi::World world;
       status_of([&] { fail_in_backward(world); });
       status_of([&] { world.barrier(); });
       return MPI_Finalize();
     }},
};

}  // namespace

int main(int argc, char** argv) { return argc == 2 ? jobs.at(argv[1])() : 2; }
