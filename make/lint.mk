# The linters and the formatters.

# The versions are pinned, so that a linter's new rules cannot fail an old commit.
linters = ruff==0.17.8 mypy==2.5.0
# From version 22 on, clang-tidy passes over the system's headers, and is four times as fast.
clang_tidy = clang-tools=22.1 clang-22
sources = git ls-files -z --cached --others --exclude-standard $(1)

.PHONY: lint lint-tools tidy-tools lint-style lint-tidy format

lint: lint-style lint-tidy ## Run every linter

lint-tools:
	@scripts/need-packages clang-format
	@$(call pip,dependencies)
	@scripts/need-venv $(VENV) $(linters)

tidy-tools: toolchain highway
	@scripts/need-packages libbenchmark-dev
	@scripts/need-conda build/clang-tidy $(clang_tidy)
	@$(call pip,requires)
	@cmake --preset tidy -DPython_EXECUTABLE="$(VENV_PYTHON)" $(highway_args) --log-level=WARNING \
	  >/dev/null

lint-style: lint-tools ## Run clang-format, ruff and mypy, without changing any file
	$(call sources,'*.h' '*.cpp' '*.cu' '*.cuh') | xargs -0 clang-format --dry-run -Werror
	$(VENV_PYTHON) -m ruff format --check -q .
	$(VENV_PYTHON) -m ruff check -q .
	$(VENV_PYTHON) -m mypy

lint-tidy: tidy-tools ## Run clang-tidy (needs micromamba)
	$(call sources,'*.cpp' 'src/grouping/*.cu' 'src/*_ops/*.cu') | xargs -0 -n 1 -P $(JOBS) \
	  build/clang-tidy/bin/clang-tidy -p build/tidy --quiet --extra-arg=-fno-caret-diagnostics

format: ## Reformat the sources with clang-format and ruff
	@scripts/need-packages clang-format
	@scripts/need-venv $(VENV) $(linters)
	$(call sources,'*.h' '*.cpp' '*.cu' '*.cuh') | xargs -0 clang-format -i
	$(VENV_PYTHON) -m ruff format -q .
