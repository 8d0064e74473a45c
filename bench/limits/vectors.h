// Runs a loop with the widest vectors that the processor has.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace opsnn::limits {

// Each width has a Vector of floats that may lie at any address, a store that bypasses the cache
// (to an aligned address), and a multiply-add. Vectors go by pointer, which every width passes
// alike.
struct Width128 {
  using Vector [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]] = float;
#if defined(__x86_64__)
  static void Bypass(float* to, const Vector* x) { _mm_stream_ps(to, *x); }
#else
  // Arm cores notice whole lines being written, and bypass the cache by themselves.
  static void Bypass(float* to, const Vector* x) { *reinterpret_cast<volatile Vector*>(to) = *x; }
#endif
#if defined(__aarch64__)
  static void MultiplyAdd(Vector* x, const Vector* a) { *x = vfmaq_f32(*x, *a, *a); }
#else
  static void MultiplyAdd(Vector* x, const Vector* a) { *x = *x * *a + *a; }
#endif
};

#if defined(__x86_64__)
struct Width256 {
  using Vector [[gnu::vector_size(32), gnu::aligned(1), gnu::may_alias]] = float;
  [[gnu::target("avx")]] static void Bypass(float* to, const Vector* x) {
    _mm256_stream_ps(to, *x);
  }
  [[gnu::target("avx,fma")]] static void MultiplyAdd(Vector* x, const Vector* a) {
    *x = _mm256_fmadd_ps(*x, *a, *a);
  }
};

struct Width512 {
  using Vector [[gnu::vector_size(64), gnu::aligned(1), gnu::may_alias]] = float;
  [[gnu::target("avx512f")]] static void Bypass(float* to, const Vector* x) {
    _mm512_stream_ps(to, *x);
  }
  [[gnu::target("avx512f")]] static void MultiplyAdd(Vector* x, const Vector* a) {
    *x = _mm512_fmadd_ps(*x, *a, *a);
  }
};

// Flattening compiles the whole loop for the wider target.
template <class Loop>
[[gnu::target("avx,fma"), gnu::flatten]] auto With256(const Loop& loop) {
  return loop(Width256{});
}

template <class Loop>
[[gnu::target("avx512f"), gnu::flatten]] auto With512(const Loop& loop) {
  return loop(Width512{});
}
#endif

template <class Loop>
auto WithWidestVectors(const Loop& loop) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return With512(loop);
  if (__builtin_cpu_supports("avx") && __builtin_cpu_supports("fma")) return With256(loop);
#endif
  return loop(Width128{});
}

}  // namespace opsnn::limits
