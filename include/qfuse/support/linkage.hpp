// Defines QFUSE_INLINE for the definitions in a `-inl` file. They are compiled into each unit that
// uses them, or under separate compilation just into one.
//
// It has no guard, since each entry header undefines the macro after its definitions.

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
#define QFUSE_INLINE
#else
#define QFUSE_INLINE inline
#endif
