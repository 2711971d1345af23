#pragma once

#include <cstdint>

inline int64_t CeilDivide(int64_t value, int64_t step) { return (value + step - 1) / step; }
inline int64_t RoundUp(int64_t value, int64_t step) { return CeilDivide(value, step) * step; }
