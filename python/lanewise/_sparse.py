KernelMap = NotImplemented
PackedWeight = NotImplemented
kernel_map = NotImplemented
sparse_conv = NotImplemented
sparse_max_pool = NotImplemented
to_dense = NotImplemented
