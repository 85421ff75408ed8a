// Where qfuse's functions are compiled: by default in each unit that uses them, or else just once.
//
// A program that defines QFUSE_SEPARATE_COMPILATION sees only their declarations, except in the one
// unit that defines QFUSE_IMPLEMENTATION. The other macros here are private.
#pragma once

#if defined(QFUSE_IMPLEMENTATION)
#define QFUSE_DEFINITIONS 1
#define QFUSE_INLINE
#define QFUSE_INSTANCE template
#elif defined(QFUSE_SEPARATE_COMPILATION)
#define QFUSE_DEFINITIONS 0
#define QFUSE_INSTANCE extern template
#else
#define QFUSE_DEFINITIONS 1
#define QFUSE_INLINE inline
#endif
