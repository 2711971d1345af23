"""Times Lanewise beside its peers and memory bandwidth. Run it with `make bench`."""
