VoxelMap = NotImplemented
