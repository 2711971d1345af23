#include "core/fail.h"

#include <array>
#include <charconv>

namespace lanewise::detail {
namespace {

template <class T>
void append_shortest(std::string& text, T value) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

}  // namespace

void append(std::string& text, const char* part) { text += part; }
void append(std::string& text, const std::string& part) { text += part; }
void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, double part) { append_shortest(text, part); }
void append(std::string& text, float part) { append_shortest(text, part); }
void append(std::string& text, DType part) { text += name_of(part); }

void append(std::string& text, Device part) {
  text += part.type == DeviceType::cpu ? "cpu" : "cuda:" + std::to_string(part.index);
}

void append(std::string& text, const Dims& part) {
  text += '[';
  for (std::size_t axis = 0; axis < part.size(); ++axis) {
    if (axis > 0) text += ", ";
    text += std::to_string(part[axis]);
  }
  text += ']';
}

void append(std::string& text, const Name& part) {
  text += part.argument;
  if (part.index >= 0) text += '[' + std::to_string(part.index) + ']';
}

}  // namespace lanewise::detail
