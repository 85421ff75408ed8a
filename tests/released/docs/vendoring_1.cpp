#define QFUSE_IMPLEMENTATION
#include <qfuse/qfuse.hpp>
