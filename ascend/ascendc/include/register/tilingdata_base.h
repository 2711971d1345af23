#pragma once

// These macros declare a tiling struct. One definition serves both sides: the host calls set_x and
// get_x, and the kernel reads the member x.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define BEGIN_TILING_DATA_DEF(Name)                                                  \
  struct Name {                                                                      \
    std::size_t GetDataSize() const { return sizeof(Name); }                         \
    void SaveToBuffer(void* buffer, std::size_t capacity) const {                    \
      if (capacity < sizeof(Name)) {                                                 \
        throw std::length_error("SaveToBuffer: the buffer is too small for " #Name); \
      }                                                                              \
      std::memcpy(buffer, this, sizeof(Name));                                       \
    }

#define TILING_DATA_FIELD_DEF(Type, field)                    \
  Type field{};                                               \
  void set_##field(Type new_##field) { field = new_##field; } \
  Type get_##field() const { return field; }

#define TILING_DATA_FIELD_DEF_ARR(Type, length, field)                                          \
  Type field[length]{};                                                                         \
  void set_##field(const Type* new_##field) { std::memcpy(field, new_##field, sizeof(field)); } \
  Type* get_##field() { return field; }

#define TILING_DATA_FIELD_DEF_STRUCT(Type, field) Type field{};

#define END_TILING_DATA_DEF \
  }                         \
  ;
// NOLINTEND(bugprone-macro-parentheses)

// The build reads this line to find the type for GET_TILING_DATA.
#define REGISTER_TILING_DATA_CLASS(Operator, Name) using LanewiseTilingOf##Operator = Name;
