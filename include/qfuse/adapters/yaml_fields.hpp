// Reads YAML that may be damaged or hostile: fields have types, errors have lines, work is bounded.
#pragma once

#include "qfuse/support/error.hpp"
#include "qfuse/support/text.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <google/protobuf/io/strtod.h>

#include <charconv>
#include <concepts>
#include <cstddef>
#include <limits>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace qfuse::detail::yaml {

/// yaml-cpp takes many times the size of a text in memory.
inline constexpr std::size_t most_bytes = std::size_t{1} << 26U;

[[noreturn]] inline void fail(const YAML::Mark& mark, const std::string& cause) {
  throw DataError(mark.is_null() ? cause : "line " + std::to_string(mark.line + 1) + ": " + cause);
}

/// With aliases a small file stands for a huge one. Neither qfuse nor ModelOpt writes any.
struct AliasRefuser final : YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Style = YAML::EmitterStyle::value;

  void OnAlias(Mark mark, YAML::anchor_t) override { fail(mark, "aliases are not supported"); }
  void OnDocumentStart(Mark) override {}
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, Style) override {}
  void OnMapEnd() override {}
};

/// A mapping. A field that is null counts as missing.
class Fields {
public:
  explicit Fields(const YAML::Node& node) : node_(node) {
    if (!node.IsMap()) {
      fail(node.Mark(), "expected keys with values");
    }
  }

  [[nodiscard]] bool has(const char* key) const { return node_[key] && !node_[key].IsNull(); }

  [[nodiscard]] Fields fields(const char* key) const { return Fields(required(key)); }

  /// Empty if missing.
  [[nodiscard]] std::vector<Fields> list(const char* key) const {
    std::vector<Fields> items;
    if (has(key)) {
      expect(node_[key].IsSequence(), key, "a list");
      for (const YAML::Node& item : node_[key]) {
        items.emplace_back(item);
      }
    }
    return items;
  }

  /// Made printable, and empty if missing.
  [[nodiscard]] std::string text(const char* key) const {
    expect(!has(key) || node_[key].IsScalar(), key, "text");
    return has(key) ? printable(node_[key].Scalar()) : "";
  }

  [[nodiscard]] bool flag(const char* key) const {
    bool value = false;
    expect(!has(key) || YAML::convert<bool>::decode(node_[key], value), key, "true or false");
    return value;
  }

  [[nodiscard]] std::size_t count(const char* key) const {
    std::size_t value = 0;
    expect(read(required(key).Scalar(), value), key, "a whole number, 0 or more");
    return value;
  }

  [[nodiscard]] std::size_t count(const char* key, std::size_t otherwise) const {
    return has(key) ? count(key) : otherwise;
  }

  /// Infinite if missing.
  [[nodiscard]] double amount(const char* key) const {
    double value = std::numeric_limits<double>::infinity();
    const std::string given = text(key);
    expect(!has(key) || given == ".inf" || (read(given, value) && value >= 0), key,
           "a number, 0 or more");
    return value;
  }

  void expect(bool holds, const char* key, const std::string& wanted) const {
    if (!holds) {
      fail(node_[key] ? node_[key].Mark() : node_.Mark(), in_quotes(key) + " must be " + wanted);
    }
  }

private:
  // Before version 20, libc++ has `from_chars` only for integers.
  static bool read(const std::string& text, double& number) {
    char* rest = nullptr;
    number = google::protobuf::io::NoLocaleStrtod(text.c_str(), &rest);
    return !text.empty() && rest == text.data() + text.size();
  }

  template <std::integral Number> static bool read(const std::string& text, Number& number) {
    const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && rest == text.data() + text.size();
  }

  [[nodiscard]] YAML::Node required(const char* key) const {
    expect(has(key), key, "given");
    return node_[key];
  }

  YAML::Node node_;
};

inline Fields document(std::string_view text) {
  if (text.size() > most_bytes) {
    throw DataError("it has more than " + std::to_string(most_bytes) + " bytes");
  }
  try {
    const std::string copy(text);
    std::istringstream stream(copy);
    AliasRefuser refuser;
    YAML::Parser(stream).HandleNextDocument(refuser);
    return Fields(YAML::Load(copy));
  } catch (const YAML::Exception& error) {
    fail(error.mark, "not valid YAML: " + printable(error.msg));
  }
}

} // namespace qfuse::detail::yaml
