// A kernel from outside quark: each row's L2 norm, by a block of two warps.
//
//     new_kernel [DEVICE]    # "sim" by default, which checks every access
#include <quark/ops/runtime.h>

#include <cmath>
#include <iostream>
#include <vector>

using namespace quark::lang;

constexpr int kWarps = 2;
constexpr int kThreads = 32 * kWarps;

void row_norms(const Arguments& arguments) {
  const Argument x = arguments["x"];
  const int columns = x.extent(1);
  set_grid({x.extent(0), 1, 1}, kThreads);
  const Pointer row = x.input().advanced(block_index(), x.stride(0));

  F32 sum = 0;
  for_range(0, quark::ceil_div(columns, kThreads), carry(sum), [&](I32 turn) {
    const I32 column = turn * kThreads + thread_index();
    const F32 value = load_float(row + column, column < columns);
    sum = fma(value, value, sum);
  });

  const Pointer of_warps = shared_buffer(quark::DType::kF32, kWarps);
  store_floats(of_warps + warp_index(), {sum_over_lanes(sum, 32)}, lane_index() == 0);
  sync_block();  // Without it, the simulator reports a race.
  if_then(thread_index() == 0, [&] {
    F32 total = 0;
    for (int warp = 0; warp < kWarps; ++warp) total = total + load_float(of_warps + warp);
    print("row {}: the squares sum to {}", block_index(), total);
    store_floats(arguments["out"].output() + block_index(), {sqrt(total)});
  });
}

int main(int argc, char** argv) try {
  constexpr int kRows = 3;
  constexpr int kColumns = 100;
  std::vector<float> values;
  for (int row = 0; row < kRows; ++row) values.insert(values.end(), kColumns, row + 0.5F);

  quark::Runtime runtime(argc > 1 ? argv[1] : "sim");
  const quark::Tensor x = runtime.upload(quark::DType::kBf16, {kRows, kColumns}, values);
  const quark::Tensor out = runtime.empty(quark::DType::kF32, {kRows});
  runtime.launch("row_norms", row_norms, {{"x", x}, {"out", out}});

  const std::vector<float> norms = runtime.download(out);
  runtime.synchronize();
  bool is_right = true;
  for (int row = 0; row < kRows; ++row) {
    std::cout << "norm " << row << ": " << norms[row] << '\n';
    is_right = is_right && std::abs(norms[row] - 10 * (row + 0.5)) < 1e-4;
  }
  return is_right ? 0 : 1;
} catch (const quark::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
