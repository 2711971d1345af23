#pragma once

// Marks the public symbols; the shared library hides all others.
#define LANEWISE_API __attribute__((visibility("default")))
