// The errors that qfuse throws. The library never asserts on input, prints or exits.
#pragma once

#include <stdexcept>

namespace qfuse {

/// The base of every error. A message names the thing at fault and the cause.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A file cannot be read or written.
struct FileError : Error {
  using Error::Error;
};

/// A model is malformed, or beyond what qfuse supports.
struct ModelError : Error {
  using Error::Error;
};

/// Samples, ranges, statistics or stored state are malformed, or do not fit the model.
struct DataError : Error {
  using Error::Error;
};

/// An option makes no sense, alone or for this model.
struct OptionError : Error {
  using Error::Error;
};

/// An edit would break the graph, or rules do not converge.
struct RewriteError : Error {
  using Error::Error;
};

/// A runtime or a benchmark failed to run a model.
struct RunError : Error {
  using Error::Error;
};

/// The caller's progress callback asked to stop.
struct Interrupted : Error {
  using Error::Error;
};

} // namespace qfuse
