# The linters and the formatters.

# The versions are pinned, so that a linter's new rules cannot fail an old commit.
linters = ruff==0.17.8 mypy==2.5.0
sources = git ls-files -z --cached --others --exclude-standard $(1)

.PHONY: lint lint-tools lint-style lint-tidy format

lint: lint-style lint-tidy ## Run every linter

lint-tools: configure
	@scripts/need-packages clang-format clang-tidy libbenchmark-dev libclang-rt-dev
	@$(call pip,dependencies)
	@scripts/need-venv $(VENV) $(linters)

lint-style: lint-tools ## Run clang-format, ruff and mypy, without changing any file
	$(call sources,'*.h' '*.cpp' '*.cu' '*.cuh') | xargs -0 clang-format --dry-run -Werror
	$(VENV_PYTHON) -m ruff format --check -q .
	$(VENV_PYTHON) -m ruff check -q .
	$(VENV_PYTHON) -m mypy

lint-tidy: lint-tools ## Run clang-tidy
	$(call sources,'*.cpp' 'src/grouping/*.cu' 'src/*_ops/*.cu') | xargs -0 -n 1 -P $(JOBS) \
	  clang-tidy -p build/dev --quiet --extra-arg=-fno-caret-diagnostics

format: ## Reformat the sources with clang-format and ruff
	@scripts/need-packages clang-format
	@scripts/need-venv $(VENV) $(linters)
	$(call sources,'*.h' '*.cpp' '*.cu' '*.cuh') | xargs -0 clang-format -i
	$(VENV_PYTHON) -m ruff format -q .
