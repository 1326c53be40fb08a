#include "lang/team_sum.h"

#include "lang/kernel.h"
#include "lang/sync.h"
#include "quark/lang/control.h"

namespace quark::lang {

constexpr int kValuesPerAccess = 4;
constexpr int kBarrier = 15;

TeamSum::TeamSum(int teams, int team_threads, int count)
    : teams_(teams),
      team_threads_(team_threads),
      count_(count),
      inbox_(shared_buffer(DType::kU8, shared_bytes(teams, team_threads, count)).as(DType::kF32)) {}

int TeamSum::shared_bytes(int teams, int team_threads, int count) {
  return (teams - 1) * team_threads * count * size_of(DType::kF32);
}

Pointer TeamSum::slot(I32 team, int first_value) const {
  return inbox_ + (((team - 1) * count_ + first_value) * team_threads_ +
                   thread_index() % team_threads_ * kValuesPerAccess);
}

void TeamSum::reduce(const std::vector<F32>& values,
                     const std::function<void(const std::vector<F32>&)>& finish) const {
  if (teams_ == 1) {
    finish(values);
    return;
  }
  const I32 own_team = warp_index() / (team_threads_ / ir::kWarpSize);
  const auto send = [&] {
    for (int first = 0; first < count_; first += kValuesPerAccess) {
      const auto run = values.begin() + first;
      store_floats(slot(own_team, first), {run, run + kValuesPerAccess});
    }
    barrier_arrive(kBarrier, teams_ * team_threads_);
  };
  const auto receive = [&] {
    barrier_wait(kBarrier, teams_ * team_threads_);
    std::vector<F32> totals = values;
    for (int team = 1; team < teams_; ++team) {
      for (int first = 0; first < count_; first += kValuesPerAccess) {
        const std::vector<F32> run = load_floats(slot(team, first), kValuesPerAccess);
        for (int i = 0; i < kValuesPerAccess; ++i) totals[first + i] = totals[first + i] + run[i];
      }
    }
    finish(totals);
  };
  if_else(own_team > 0, send, receive);
}

}  // namespace quark::lang
