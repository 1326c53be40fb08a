#include "threadgroup.h"

#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <deque>

#include "objc.h"

namespace emulator {
namespace {

namespace context = boost::context;

/// Where lanes meet: a line of the source, or the kernel's end.
struct Meeting {
  int line = 0;
  bool is_barrier = false;

  bool operator==(const Meeting&) const = default;
};
constexpr Meeting kEnd = {.line = -1, .is_barrier = true};

using Matrix = std::array<std::array<float, 8>, 8>;

/// The two neighbours that Apple's GPUs give a lane.
float* pair_of(Matrix& matrix, unsigned lane) {
  return &matrix[4 * (lane >> 4 & 1) + lane / 2 % 4][4 * (lane >> 3 & 1) + 2 * (lane & 1)];
}

class SimdGroup {
 public:
  SimdGroup() {
    constexpr size_t kStackBytes = 512 << 10;
    for (unsigned lane = 0; lane < kSimdWidth; ++lane) {
      fibers_[lane] = {std::allocator_arg, context::protected_fixedsize_stack(kStackBytes),
                       [this, lane](context::fiber&& from) -> context::fiber {
                         fibers_[previous_] = std::move(from);
                         while (true) run_kernel(lane);
                       }};
    }
  }

  void start(Entry* entry, const Bindings& bindings) {
    entry_ = entry;
    bindings_ = bindings;
  }

  Meeting run_to_barrier() {
    running = this;
    pass_to(0);
    return meeting_;
  }

  unsigned lane() const { return current_; }

  unsigned shuffle(unsigned bits, unsigned source, int line) {
    expect(source < kSimdWidth, "line {} reads lane {}", line, source);
    offered_[current_] = bits;
    meet({line}, [&] { shuffled_ = offered_; });
    return shuffled_[source];
  }

  void multiply_accumulate(float* d, const float* a, const float* b, const float* c, int line) {
    std::copy_n(a, 2, pair_of(a_, current_));
    std::copy_n(b, 2, pair_of(b_, current_));
    std::copy_n(c, 2, pair_of(c_, current_));
    meet({line}, [&] {
      Matrix sum = c_;
      for (int row = 0; row < 8; ++row) {
        for (int k = 0; k < 8; ++k) {
          for (int column = 0; column < 8; ++column) sum[row][column] += a_[row][k] * b_[k][column];
        }
      }
      d_ = sum;
    });
    std::copy_n(pair_of(d_, current_), 2, d);
  }

  void barrier(int line) {
    meet({line, /*is_barrier=*/true}, [] {});
  }

  static inline thread_local SimdGroup* running = nullptr;

 private:
  static constexpr unsigned kScheduler = kSimdWidth;

  void run_kernel(unsigned lane) {
    Bindings own = bindings_;
    own.lane = lane;
    entry_(own);
    meet(kEnd, [] {});
  }

  /// Lanes arrive in order, and the last does the work for all.
  template <class Work>
  void meet(const Meeting& meeting, const Work& work) {
    if (current_ == 0) meeting_ = meeting;
    if (meeting != meeting_)
      expect(false, "lane 0 is at line {}, and lane {} at {}", meeting_.line, current_,
             meeting.line);
    if (current_ + 1 < kSimdWidth) return pass_to(current_ + 1);
    work();
    pass_to(meeting.is_barrier ? kScheduler : 0);
  }

  void pass_to(unsigned next) {
    previous_ = std::exchange(current_, next);
    context::fiber from = std::move(fibers_[next]).resume();
    fibers_[previous_] = std::move(from);
  }

  std::array<context::fiber, kSimdWidth + 1> fibers_;
  unsigned current_ = kScheduler;
  unsigned previous_ = kScheduler;
  Entry* entry_ = nullptr;
  Bindings bindings_{};
  Meeting meeting_;
  std::array<unsigned, kSimdWidth> offered_{};
  std::array<unsigned, kSimdWidth> shuffled_{};
  Matrix a_{};
  Matrix b_{};
  Matrix c_{};
  Matrix d_{};
};

}  // namespace

const Collectives kCollectives = {
    [](auto... arguments) { return SimdGroup::running->shuffle(arguments...); },
    [] { return SimdGroup::running->lane(); },
    [](auto... arguments) { SimdGroup::running->multiply_accumulate(arguments...); },
    [](int line) { SimdGroup::running->barrier(line); }};

void run_threadgroup(Entry* entry, const Bindings& bindings, unsigned threads) {
  thread_local std::deque<SimdGroup> groups;
  const unsigned count = threads / kSimdWidth;
  while (groups.size() < count) groups.emplace_back();
  Bindings own = bindings;
  for (own.simdgroup = 0; own.simdgroup < count; ++own.simdgroup)
    groups[own.simdgroup].start(entry, own);

  // Metal wants every thread at every barrier, so none may end early.
  for (Meeting meeting; meeting != kEnd;) {
    meeting = groups[0].run_to_barrier();
    for (unsigned group = 1; group < count; ++group) {
      const Meeting other = groups[group].run_to_barrier();
      expect(other == meeting, "SIMD group 0 is at line {}, and group {} at {}", meeting.line,
             group, other.line);
    }
  }
}

}  // namespace emulator
