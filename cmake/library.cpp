// qfuse, compiled once for the command, the examples and the tests.
#define QFUSE_IMPLEMENTATION
#include "qfuse/qfuse.hpp"
