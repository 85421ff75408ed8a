// The command's verbs, compiled once for every main that qfuse builds.
#define QFUSE_COMMAND_IMPLEMENTATION
#include "qfuse/command/command.hpp"
