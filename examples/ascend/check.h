#pragma once

#include <cstdio>
#include <cstdlib>

#include "acl/acl.h"

// Ends the program, with the runtime's explanation, unless `ok`.
inline void Require(bool ok) {
  if (ok) return;
  const char* message = aclGetRecentErrMsg();
  std::fprintf(stderr, "%s\n", message != nullptr ? message : "wrong result");
  std::exit(EXIT_FAILURE);
}

inline void Check(int status) { Require(status == ACL_SUCCESS); }
