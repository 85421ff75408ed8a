// Every attribute and builtin of g++ and clang that qfuse uses. Other compilers go without, and
// compute the same more slowly.
//
// It has no guard, since each entry header ends with compiler_end.hpp, which undefines them.

#ifdef __GNUC__
#define QFUSE_NOINLINE [[gnu::noinline]]
#define QFUSE_COLD [[gnu::cold, gnu::noinline]]
#define QFUSE_ALWAYS_INLINE [[gnu::always_inline]]
#define QFUSE_FLATTEN [[gnu::flatten]]
#define QFUSE_VISIBLE [[gnu::visibility("default")]]
#define QFUSE_VECTOR_OF(bytes) __attribute__((vector_size(bytes)))
#define QFUSE_CONVERT_VECTOR(vector, Type) __builtin_convertvector(vector, Type)
#else
#define QFUSE_NOINLINE
#define QFUSE_COLD
#define QFUSE_ALWAYS_INLINE
#define QFUSE_FLATTEN
#define QFUSE_VISIBLE
#endif

// References that a handle returns point into the graph, but g++ warns that `node.input(0).shape()`
// dangles.
#if __has_cpp_attribute(gnu::no_dangling)
#define QFUSE_IN_GRAPH [[nodiscard, gnu::no_dangling]]
#else
#define QFUSE_IN_GRAPH [[nodiscard]]
#endif

// Stands before a loop in which no iteration reads what another writes.
#if defined(__GNUC__) && !defined(__clang__)
#define QFUSE_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#else
#define QFUSE_INDEPENDENT_ITERATIONS
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#define QFUSE_X86_HAS(feature) __builtin_cpu_supports(feature)
#if defined(__clang__) && __clang_major__ < 19
#define QFUSE_X86_HAS_VNNI QFUSE_X86_HAS("avx512vnni")
#else
#define QFUSE_X86_HAS_VNNI (QFUSE_X86_HAS("avx512vnni") || QFUSE_X86_HAS("avxvnni"))
#endif
// On Windows, g++ does not align the stack for wider vectors.
#ifndef _WIN32
#define QFUSE_X86_TARGET(features) [[gnu::target(features)]]
#endif
#endif
