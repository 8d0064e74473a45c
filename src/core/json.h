// Writes the JSON of our reports. Each function returns a finished value, so they nest.
#pragma once

#include <cmath>
#include <concepts>
#include <string>
#include <string_view>

#include "core/text.h"

namespace opsnn {

class Json {
 public:
  Json() : text_("null") {}
  Json(bool value) : text_(value ? "true" : "false") {}
  Json(std::integral auto value) : text_(Concat(value)) {}
  Json(double value) : text_(std::isfinite(value) ? Concat(value) : "null") {}
  Json(std::string_view value);
  Json(const char* value) : Json(std::string_view(value)) {}
  Json(const std::string& value) : Json(std::string_view(value)) {}

  static Json Object() { return Raw("{}"); }
  static Json Array() { return Raw("[]"); }

  // An array of `convert(item)` for each item.
  template <class Items, class Convert>
  static Json Array(const Items& items, Convert convert) {
    Json array = Array();
    for (const auto& item : items) array.Add(convert(item));
    return array;
  }

  Json& Add(const Json& element);
  Json& Add(std::string_view key, const Json& value);

  const std::string& text() const { return text_; }

 private:
  static Json Raw(std::string_view text) {
    Json json;
    json.text_ = text;
    return json;
  }

  std::string text_;
};

}  // namespace opsnn
