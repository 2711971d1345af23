"""Traces Python functions into the fused kernels of the C++ library."""
