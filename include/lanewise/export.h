#pragma once

#if __cplusplus <= 201703L
#error "Lanewise needs C++20: compile with -std=c++20, or link the CMake target lanewise::lanewise"
#endif

// Marks the public symbols; the shared library hides all others.
#define LANEWISE_API __attribute__((visibility("default")))
