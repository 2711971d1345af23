# Coverage-guided fuzzing of the file readers. The corpus and any failing input go to build/fuzz.

FUZZ_SECONDS ?= 600

.PHONY: fuzz-readers
fuzz-readers: extension
	@$(call pip,las)
	@scripts/need-venv $(VENV) atheris
	$(VENV_PYTHON) tests/fuzz/fuzz_readers.py build/fuzz/readers -artifact_prefix=build/fuzz/ \
	    -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=120 -rss_limit_mb=2048
