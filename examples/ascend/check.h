#pragma once

#include <cstdio>
#include <cstdlib>

#include "acl/acl.h"

// If `ok` is false, prints the runtime's error message and ends the program.
inline void Require(bool ok) {
  if (ok) return;
  const char* message = aclGetRecentErrMsg();
  std::fprintf(stderr, "%s\n", message != nullptr ? message : "wrong result");
  std::exit(EXIT_FAILURE);
}

inline void Check(int status) { Require(status == ACL_SUCCESS); }
