// The build assumes no more than the architecture's baseline, but lane loops gain much from AVX2.
#pragma once

namespace quark::sim {

#if defined(__x86_64__) && !defined(__AVX2__)

template <auto kFunction, class... Arguments>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_avx2(Arguments... arguments) {
  kFunction(arguments...);
}

template <auto kFunction, class... Arguments>
auto widest(void (*baseline)(Arguments...)) {
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  return has_avx2 ? with_avx2<kFunction, Arguments...> : baseline;
}

#else

template <auto kFunction>
auto widest(decltype(kFunction) baseline) {
  return baseline;
}

#endif

/// The function, compiled for the widest vectors that this CPU has. Everything that it calls is
/// inlined into it, so keep it small.
template <auto kFunction>
auto widened() {
  return widest<kFunction>(kFunction);
}

}  // namespace quark::sim
