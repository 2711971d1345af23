# Installs Lanewise in each supported way, and uses it from outside the checkout.

.PHONY: check-install check-packages check-cpp-packages check-python-packages wheel check-wheel

# This check is quick, because it reuses the libraries in build/dev.
check-install: configure ## Install the static C++ libraries, and build programs against them
	@scripts/need-packages pkg-config
	@cmake --build --preset dev -j $(JOBS) --target lanewise lanewise_ascend lanewise_ascendc
	JOBS=$(JOBS) tests/packaging/check-cpp installed build/dev

check-packages: check-cpp-packages check-python-packages ## Run check-cpp-packages and check-python-packages

check-cpp-packages: check-install ## Run check-install, then check shared libraries and add_subdirectory
	@scripts/need-packages ccache
	JOBS=$(JOBS) tests/packaging/check-cpp from-source

check-python-packages: toolchain ## Install from a wheel, an sdist and git, and use each (ROUTES=)
	@scripts/need-packages ccache git
	JOBS=$(JOBS) tests/packaging/check-python $(or $(ROUTES),wheel sdist git)

wheel: ## Build a manylinux wheel into dist/ (needs micromamba)
	@scripts/build-wheel

check-wheel: wheel ## Build that wheel, and use it in a clean environment
	tests/packaging/check-python manylinux
