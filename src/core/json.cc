#include "core/json.h"

namespace opsnn {

Json::Json(std::string_view value) : text_("\"") {
  constexpr std::string_view kHex = "0123456789abcdef";
  for (const char c : value) {
    const auto code = static_cast<unsigned char>(c);
    if (code < 0x20 || c == '"' || c == '\\') {
      text_ += {'\\', 'u', '0', '0', kHex[code >> 4], kHex[code & 15]};
    } else {
      text_ += c;
    }
  }
  text_ += '"';
}

Json& Json::Add(const Json& element) {
  const char closing = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_ += element.text_;
  text_ += closing;
  return *this;
}

Json& Json::Add(std::string_view key, const Json& value) {
  return Add(Raw(Json(key).text_ + ':' + value.text_));
}

}  // namespace opsnn
