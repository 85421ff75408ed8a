// How messages name an option, which depends on who reads them.
#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace qfuse {

/// While it lives, messages that are made on this thread name options in its way.
class Spelling {
public:
  /// Takes an option's name in the command, without the dashes, and a value or nothing.
  using Spell = std::string (*)(std::string_view option, std::string_view value);

  explicit Spelling(Spell spell) : before_(std::exchange(current(), spell)) {}
  Spelling(const Spelling&) = delete;
  Spelling& operator=(const Spelling&) = delete;
  ~Spelling() { current() = before_; }

  /// By default, as in "--effort best".
  static std::string of(std::string_view option, std::string_view value = {}) {
    if (current() != nullptr) {
      return current()(option, value);
    }
    return "--" + std::string(option) + (value.empty() ? "" : " ") + std::string(value);
  }

private:
  static Spell& current() {
    static thread_local Spell spell = nullptr;
    return spell;
  }

  Spell before_;
};

} // namespace qfuse
