// A setting that holds on one thread for as long as an object lives.
#pragma once

#include <type_traits>
#include <utility>

namespace qfuse::detail {

/// Lets a verb reach code that lies many calls below it, users' own passes included. Scopes nest.
template <class T>
  requires std::is_object_v<T>
class Scoped {
public:
  /// Null hides the setting of an enclosing scope.
  explicit Scoped(T* setting) : outer_(std::exchange(current_, setting)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { current_ = outer_; }

  /// That of the innermost scope, or null.
  static T* current() { return current_; }

private:
  static inline thread_local T* current_ = nullptr;
  T* outer_;
};

} // namespace qfuse::detail
