// An operator is identified by its domain and its type. They are compared exactly, not by hash.
#pragma once

#include "qfuse/graph/standard_ops.hpp"
#include "qfuse/graph/symbol.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace qfuse {
namespace detail {
struct OpAccess;

// Not constexpr, so calling it in a constant expression is a compile error that shows its name.
inline void this_is_not_a_standard_ONNX_operator_so_check_its_spelling_or_write_its_domain() {}

inline constexpr std::string_view domain_separator = "::";

/// The position of "::" in a name, or the name's size. A loop, because under -fsanitize=undefined
/// g++ does not accept string_view::find in a constant expression.
constexpr std::size_t domain_length(std::string_view name) {
  std::size_t length = 0;
  while (length < name.size() && !name.substr(length).starts_with(domain_separator)) {
    ++length;
  }
  return length;
}
} // namespace detail

/// An operator. Literals convert to it: "Conv", "com.microsoft::Gelu", or "::Type" for one in the
/// default domain that ONNX does not define. A misspelt standard operator does not compile.
class Op {
public:
  constexpr Op() = default;

  template <std::size_t N>
  consteval Op(const char (&name)[N]) // NOLINT(*-avoid-c-arrays)
      : id_(detail::standard_op_id({name, N - 1})) {
    if (id_ == 0) {
      custom_ = {name, N - 1};
      id_ = detail::first_custom_op;
      if (detail::domain_length(custom_) == custom_.size()) {
        detail::this_is_not_a_standard_ONNX_operator_so_check_its_spelling_or_write_its_domain();
      }
    }
  }

  /// An operator known only at run time.
  static Op named(std::string_view domain, std::string_view type) {
    Op op;
    domain = domain == "ai.onnx" ? "" : domain;
    op.id_ = domain.empty() ? detail::standard_op_id(type) : 0;
    if (op.id_ == 0) {
      op.id_ = detail::first_custom_op;
      op.custom_ = *detail::intern(std::string(domain) + "::" + std::string(type));
    }
    return op;
  }

  [[nodiscard]] constexpr bool is_standard() const {
    return id_ >= detail::first_standard_op && id_ < detail::first_custom_op;
  }

  /// The spelling that a pattern uses.
  [[nodiscard]] constexpr std::string_view name() const {
    return is_standard() ? detail::standard_ops[id_ - detail::first_standard_op] : custom_;
  }

  [[nodiscard]] constexpr std::string_view domain() const {
    return custom_.substr(0, detail::domain_length(custom_));
  }

  [[nodiscard]] constexpr std::string_view type() const {
    return custom_.empty() ? name()
                           : custom_.substr(domain().size() + detail::domain_separator.size());
  }

  friend constexpr bool operator==(Op a, Op b) {
    return a.id_ == b.id_ && (a.id_ != detail::first_custom_op || a.custom_ == b.custom_);
  }

private:
  friend detail::OpAccess;

  std::uint32_t id_ = 0;
  std::string_view custom_;
};

namespace detail {

/// How a vertex stores its operator: a byte to dispatch on, and a symbol if it is not standard.
struct OpAccess {
  static constexpr std::uint8_t id(Op op) { return static_cast<std::uint8_t>(op.id_); }

  static Symbol symbol(Op op) { return op.custom_.empty() ? nullptr : intern(op.custom_); }

  /// From a name as a pattern has it, which must outlive the operator.
  static constexpr Op spelled(std::string_view name) {
    Op op;
    op.id_ = standard_op_id(name);
    if (op.id_ == 0) {
      op.id_ = first_custom_op;
      op.custom_ = name;
    }
    return op;
  }

  static Op make(std::uint8_t id, Symbol custom) {
    Op op;
    op.id_ = id;
    op.custom_ = custom == nullptr ? std::string_view() : *custom;
    return op;
  }
};

static_assert(first_custom_op < 256);

} // namespace detail
} // namespace qfuse
