// What programs that link qfuse-internals are compiled with.
#pragma once

#include "qfuse/qfuse.hpp"
