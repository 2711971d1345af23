# Builds an earlier commit, which `make bench` then times beside the checkout.

BASELINE ?= 36e6f07

# -Dlanewise=lanewise_baseline renames the C++ namespace and nanobind's domain, so that one process
# can load both builds.
.PHONY: baseline
baseline: configure ## Build the commit BASELINE= for `make bench` to compare with
	rm -rf build/baseline && mkdir build/baseline
	git archive $(BASELINE) | tar -x -C build/baseline
	@cd build/baseline && cmake --preset release -DLANEWISE_PYTHON=ON --log-level=WARNING \
	  -DPython_EXECUTABLE="$(VENV_PYTHON)" -DCMAKE_CXX_FLAGS=-Dlanewise=lanewise_baseline >/dev/null
	@cmake --build build/baseline/build/release -j $(JOBS) --target _core
