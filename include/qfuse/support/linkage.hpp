// Defines QFUSE_INLINE for the definitions in a `-inl` file. They are compiled into each unit that
// uses them, or else just into the one that defines QFUSE_IMPLEMENTATION.
//
// It has no guard, since each entry header undefines the macro after its definitions.

#ifdef QFUSE_IMPLEMENTATION
#define QFUSE_INLINE
#else
#define QFUSE_INLINE inline
#endif
