// HTML in which a string is always text. Only a literal tag can make an element.
#pragma once

#include "qfuse/support/text.hpp"

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse::detail {

class Markup {
public:
  using Properties = std::initializer_list<std::pair<const char*, std::string>>;

  Markup() = default;
  Markup(const std::string& text) : html_(encoded(text)) {}
  Markup(const char* text) : html_(encoded(text)) {}

  Markup(const char* tag, Properties properties, const Markup& content = {})
      : html_(std::string("<") + tag) {
    for (const auto& [name, value] : properties) {
      html_ += std::string(" ") + name + "=\"" + encoded(value) + "\"";
    }
    html_ += ">" + content.html_ + "</" + tag + ">";
  }

  Markup& operator+=(const Markup& more) {
    html_ += more.html_;
    return *this;
  }
  friend Markup operator+(Markup first, const Markup& second) { return std::move(first += second); }

  [[nodiscard]] const std::string& html() const { return html_; }

private:
  static std::string encoded(std::string_view text) {
    std::string html;
    for (const char letter : printable(text)) {
      const bool is_markup = std::string_view("&<>\"$").find(letter) != std::string_view::npos;
      html += is_markup ? "&#" + std::to_string(letter) + ";" : std::string(1, letter);
    }
    return html;
  }

  std::string html_;
};

inline Markup tag(const char* name, const Markup& content) { return {name, {}, content}; }

inline Markup tag(const char* name, const std::string& style, const Markup& content) {
  return {name, {{"class", style}}, content};
}

} // namespace qfuse::detail
