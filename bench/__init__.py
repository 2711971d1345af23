"""Times Lanewise beside its peers and the memory limit. Run it with `make bench`."""
