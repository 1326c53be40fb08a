#include "lang/sliced_k.h"

#include "lang/kernel.h"
#include "quark/lang/control.h"

namespace quark::lang {

I32 SlicedK::group() const { return groups > 1 ? warp_index() / members : 0; }
I32 SlicedK::member() const { return warp_index() % members; }

TileCoord SlicedK::share_of(const TileCoord& coord) const {
  return {coord.row + group() * share_rows() % rows, coord.column, share_rows(), columns};
}

void SlicedK::add_up(const Tile& partial, const Pointer& room,
                     const std::function<void(const Tile&)>& finish) const {
  if (groups == 1) {
    finish(partial);
    return;
  }
  constexpr int kPerAccess = 4;
  const int shares = rows / share_rows();
  const int count = share_rows() * columns / ir::kWarpSize;
  const auto slot = [&](I32 sender, I32 share, int first) {
    const I32 tile = (sender * members + member()) * shares + share;
    return room.as(DType::kF32) +
           ((tile * count + first) * ir::kWarpSize + lane_index() * kPerAccess);
  };
  for (int share = 0; share < shares; ++share) {
    const std::vector<F32> own = partial.row_range(share * share_rows(), share_rows()).registers();
    for (int first = 0; first < count; first += kPerAccess) {
      store_floats(slot(group(), share, first), {&own[first], &own[first] + kPerAccess});
    }
  }
  sync_block();

  const auto receive = [&](int sender) {
    std::vector<F32> values;
    for (int first = 0; first < count; first += kPerAccess) {
      for (const F32 value : load_floats(slot(sender, group(), first), kPerAccess))
        values.push_back(value);
    }
    return Tile::from_registers(share_of(partial.coord()), values);
  };
  if_then(group() < shares, [&] {
    Tile total = receive(0);
    for (int sender = 1; sender < groups; ++sender) total = total + receive(sender);
    finish(total);
  });
}

}  // namespace quark::lang
