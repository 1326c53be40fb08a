// Two of the kernel library's ops, on the first usable GPU or else the CPU.
#include <quark/ops/norm.h>
#include <quark/ops/runtime.h>
#include <quark/ops/softmax.h>

#include <cstdio>

int main() {
  quark::Runtime runtime;
  const quark::Tensor x =
      runtime.upload(quark::DType::kBf16, {2, 2}, std::vector<float>{7, 3, 0, 50});
  const quark::Tensor out = runtime.empty(quark::DType::kF32, {2, 2});
  runtime.run(quark::ops::Norm{.x = x, .centered = true, .out = out});
  runtime.run(quark::ops::Softmax{.x = out, .out = out});

  const std::vector<float> values = runtime.download(out);
  std::printf("%.3f %.3f\n%.3f %.3f\n", values[0], values[1], values[2], values[3]);
}
