#pragma once

// lanewise.ascendc.load appends calls of these templates to a source file. They tell Python the
// parameters of its entries and the layouts of its structs. Every load compiles this header, so it
// includes little.

#include <utility>

#include "lanewise/ascendc/numbers.h"

namespace lanewise::ascendc::module {

// Receives one row of a description. The first row of a struct or an entry has no `type`, and the
// size of the struct or the address of the entry as its `place`. The later ones have the offsets of
// its members, or its parameters. `count` is the length of an array, or else 0, or -1 for a
// pointer.
using Sink = void (*)(const char* owner, const char* name, const char* type, std::int64_t place,
                      std::int64_t count, std::int64_t bytes);

// Returns the NumPy name of a number's type, and some unique text for any other type.
template <class T>
constexpr const char* name_of() {
  constexpr const char* kNames[] = {"int8",  "uint8",  "int16",   "uint16",   "int32",  "uint32",
                                    "int64", "uint64", "float16", "bfloat16", "float32"};
  if constexpr (std::is_enum_v<T>) {
    return name_of<std::underlying_type_t<T>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return "bool";
  } else if constexpr (std::is_same_v<T, double>) {
    return "float64";
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, half> ||
                       std::is_same_v<T, bfloat16_t>) {
    return kNames[static_cast<int>(detail::type_of<T>())];
  } else {
    return __PRETTY_FUNCTION__;
  }
}

template <class T>
void describe(Sink sink, const char* owner, const char* name, std::int64_t place) {
  using Element = std::remove_cv_t<std::remove_all_extents_t<T>>;
  // NOLINTBEGIN(bugprone-sizeof-expression)
  const std::int64_t count = std::is_pointer_v<Element> ? -1
                             : std::is_array_v<T>       ? sizeof(T) / sizeof(Element)
                                                        : 0;
  sink(owner, name, name_of<std::remove_cv_t<std::remove_pointer_t<Element>>>(), place, count,
       sizeof(T));
  // NOLINTEND(bugprone-sizeof-expression)
}

// Each getter returns the address of one member. Python only guesses the members from the text, so
// a struct is left out if a guess is wrong.
template <class Struct, class... Getters>
void describe_struct(Sink sink, const char* name, const char* const* members, Getters... getters) {
  if constexpr (std::is_trivially_copyable_v<Struct> &&
                (std::is_invocable_v<Getters, Struct*> && ...)) {
    alignas(Struct) static char storage[sizeof(Struct)];
    auto* const value = reinterpret_cast<Struct*>(storage);
    sink(name_of<Struct>(), name, nullptr, sizeof(Struct), 0, alignof(Struct));
    (describe<std::remove_pointer_t<decltype(getters(value))>>(
         sink, name_of<Struct>(), *members++,
         reinterpret_cast<const char*>(getters(value)) - storage),
     ...);
  }
}

template <class... Parameters, std::size_t... kIndices>
void call_with(void (*entry)(Parameters...), [[maybe_unused]] void* const* arguments,
               std::index_sequence<kIndices...>) {
  entry(*static_cast<std::remove_reference_t<Parameters>*>(arguments[kIndices])...);
}

template <auto kEntry, class... Parameters>
void describe_entry(Sink sink, const char* name, void (*)(Parameters...)) {
  void (*const call)(void* const*) = [](void* const* arguments) {
    call_with(kEntry, arguments, std::index_sequence_for<Parameters...>());
  };
  sink(name, nullptr, nullptr, reinterpret_cast<std::intptr_t>(call), 0, 0);
  (describe<std::remove_reference_t<Parameters>>(sink, name, nullptr, 0), ...);
}

}  // namespace lanewise::ascendc::module
