// The values of a report, which protobuf writes as JSON.
#pragma once

#include "qfuse/support/error.hpp"
#include <boost/nowide/utf/convert.hpp>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Null unless it is made from a value.
class Json {
public:
  Json() { value_.set_null_value(google::protobuf::NULL_VALUE); }
  Json(std::size_t count) { value_.set_number_value(static_cast<double>(count)); }
  Json(std::same_as<bool> auto truth) { value_.set_bool_value(truth); }
  Json(const std::string& text) { value_.set_string_value(as_utf8(text)); }

  /// Null for NaN and infinity, which JSON lacks.
  Json(std::optional<double> number, int decimals) : Json() {
    if (const double unit = std::pow(10.0, decimals); number && std::isfinite(*number)) {
      value_.set_number_value(std::round(*number * unit) / unit);
    }
  }

  static Json object(std::initializer_list<std::pair<std::string, Json>> fields = {}) {
    Json json;
    json.value_.mutable_struct_value();
    for (const auto& [key, value] : fields) {
      json.set(key, value);
    }
    return json;
  }

  template <std::ranges::range Items, std::invocable<std::ranges::range_value_t<Items>> Convert>
  static Json list(const Items& items, const Convert& convert) {
    Json json;
    auto& values = *json.value_.mutable_list_value();
    for (const auto& item : items) {
      *values.add_values() = Json(convert(item)).value_;
    }
    return json;
  }

  static Json list(const std::vector<std::string>& texts) { return list(texts, std::identity()); }

  Json& set(const std::string& key, Json value) {
    (*value_.mutable_struct_value()->mutable_fields())[as_utf8(key)] = std::move(value.value_);
    return *this;
  }

  /// Keys are sorted, which takes the way through the binary form.
  [[nodiscard]] std::string text() const {
    namespace protobuf = google::protobuf;
    std::string binary;
    {
      protobuf::io::StringOutputStream stream(&binary);
      protobuf::io::CodedOutputStream coded(&stream);
      coded.SetSerializationDeterministic(true);
      static_cast<void>(value_.SerializeToCodedStream(&coded));
    }
    const std::unique_ptr<protobuf::util::TypeResolver> types(
        protobuf::util::NewTypeResolverForDescriptorPool(
            "type.googleapis.com", protobuf::Value::descriptor()->file()->pool()));
    protobuf::util::JsonPrintOptions options;
    options.add_whitespace = true;
    std::string json;
    if (!protobuf::util::BinaryToJsonString(
             types.get(), "type.googleapis.com/google.protobuf.Value", binary, &json, options)
             .ok()) {
      throw Error("the report is too large to be written as JSON");
    }
    return json;
  }

private:
  /// A name in a model may hold any bytes. Stray ones become U+FFFD.
  static std::string as_utf8(const std::string& text) {
    return boost::nowide::utf::convert_string<char>(text.data(), text.data() + text.size());
  }

  google::protobuf::Value value_;
};

} // namespace qfuse::detail
