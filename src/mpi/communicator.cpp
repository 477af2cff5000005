#include "mpi/communicator.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "mpi/session.hpp"
#include "reel/ops/factories.hpp"

namespace reel::detail {
namespace {

/// A rank that is leaving sends this digest. All others are odd.
constexpr Dim leaving = 0;

Dim digest_of(const Terms& terms) {
  Key key(0);
  for (const std::string& term : terms) key = key.fold(term);
  return static_cast<Dim>(key.bits() | 1U);
}

MPI_Comm duplicate(const mpi::WorldOptions& options) {
  require(options.grace_seconds >= 0, "grace_seconds must not be negative, but is {}",
          options.grace_seconds);
  start_mpi();
  MPI_Comm given = options.communicator ? MPI_Comm_f2c(*options.communicator) : MPI_COMM_WORLD;
  require(given != MPI_COMM_NULL && given != MPI_Comm{},
          "the communicator is null, or is not a result of MPI_Comm_c2f");
  MPI_Comm copy = MPI_COMM_NULL;
  check_mpi(MPI_Comm_dup(given, &copy));
  check_mpi(MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN));
  return copy;
}

}  // namespace

std::string term_for(const NamedTensor& entry) {
  return fmt::format("'{}' as {}{}", entry.name, to_string(entry.tensor.dtype()),
                     to_string(entry.tensor.shape()));
}

Communicator::Communicator(const mpi::WorldOptions& options)
    : comm_(duplicate(options)), grace_seconds_(options.grace_seconds) {
  MPI_Comm_rank(comm_, &rank_);
  MPI_Comm_size(comm_, &size_);
  meeting_ = allocate({size_, 2}, {.dtype = DType::i64});
  at_finalize(this, [this] { leave(); });
}

Communicator::~Communicator() {
  cancel_at_finalize(this);
  leave();
}

void Communicator::start_meeting(Dim digest, Dim number) {
  Dim* const own = view(meeting_).as<Dim>() + 2 * rank();
  own[0] = digest;
  own[1] = number;
  transfers_.all_gather(meeting_, std::vector<Dim>(size_, 1));
}

std::vector<Dim> Communicator::meet(const Terms& terms, Dim number) {
  require_mpi_usable();
  require(!in_call_, "an earlier call failed half way on rank {}, so the job must end", rank_);
  std::vector<Dim> numbers;
  std::optional<Dim> differing;
  if (!departed_) {
    in_call_ = true;
    start_meeting(digest_of(terms), number);
    transfers_.wait();
    const Dim* const said = view(meeting_).as<Dim>();
    for (Dim rank = 0; rank < size_; ++rank) {
      if (said[2 * rank] == leaving && !departed_) departed_ = rank;
      if (said[2 * rank] != said[0] && !differing) differing = rank;
      numbers.push_back(said[2 * rank + 1]);
    }
  }
  if (departed_) {
    finish();
    refuse("rank {} has failed or finished, while rank {} has {}", *departed_, rank_, terms[0]);
  }
  if (differing) {
    const Terms first = terms_of(0, terms);
    const Terms other = terms_of(*differing, terms);
    finish();
    const auto [a, b] = std::mismatch(first.begin(), first.end(), other.begin(), other.end());
    refuse("the ranks disagree: rank 0 has {} where rank {} has {}",
           a == first.end() ? "nothing" : *a, *differing, b == other.end() ? "nothing" : *b);
  }
  return numbers;
}

/// The terms travel as one number for each character, and -1 after each term.
Terms Communicator::terms_of(Dim rank, const Terms& own) {
  const auto from_rank = [&](std::vector<Dim> values, Dim count) {
    values.resize(count);
    const Tensor x = from_values(values, {count});
    transfers_.broadcast(x, rank);
    transfers_.wait();
    return x.to_vector<Dim>();
  };
  std::vector<Dim> characters;
  for (const std::string& term : own) {
    for (const unsigned char character : term) characters.push_back(character);
    characters.push_back(-1);
  }
  Terms terms(1);
  for (const Dim character : from_rank(characters, from_rank({std::ssize(characters)}, 1)[0])) {
    if (character < 0) {
      terms.emplace_back();
    } else {
      terms.back() += static_cast<char>(character);
    }
  }
  terms.pop_back();
  return terms;
}

void Communicator::finish() {
  transfers_.wait();
  in_call_ = false;
}

/// Returns whether the others came. It sleeps, as rank 0 may have much left to do on its own.
bool Communicator::say_farewell() {
  const bool is_failing = std::uncaught_exceptions() > exceptions_at_start_;
  const double start = MPI_Wtime();
  start_meeting(leaving, 0);
  while (!transfers_.progress()) {
    if (is_failing && MPI_Wtime() - start > grace_seconds_) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

void Communicator::leave() noexcept {
  if (comm_ == MPI_COMM_NULL) return;
  bool in_step = false;
  try {
    in_step = !in_call_ && (departed_ || say_farewell());
  } catch (const std::exception&) {
    in_step = false;
  }
  if (in_step) {
    MPI_Comm_free(&comm_);
  } else {
    transfers_.abandon();
    abort_at_finalize();
    comm_ = MPI_COMM_NULL;
  }
}

}  // namespace reel::detail
