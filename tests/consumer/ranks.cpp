// Needs reel::mpi, and through it MPI's library, but no header of MPI's.
#include <reel/mpi.hpp>

int main() { return reel::mpi::World().any(true) ? 0 : 1; }
