# Installs Lanewise in each supported way, and uses it from outside the checkout.

.PHONY: check-install check-packages check-cpp-packages check-python-packages wheel check-wheel

# The quick part, which builds no library a second time.
check-install: configure
	@scripts/need-packages pkg-config
	@cmake --build --preset dev -j $(JOBS) --target lanewise lanewise_ascend lanewise_ascendc
	JOBS=$(JOBS) tests/packaging/check-cpp installed build/dev

check-packages: check-cpp-packages check-python-packages

check-cpp-packages: check-install
	@scripts/need-packages ccache
	JOBS=$(JOBS) tests/packaging/check-cpp from-source

check-python-packages: toolchain
	@scripts/need-packages ccache git
	JOBS=$(JOBS) tests/packaging/check-python $(or $(ROUTES),wheel sdist git)

wheel:
	@scripts/build-wheel

check-wheel: wheel
	tests/packaging/check-python manylinux
