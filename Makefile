PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test bench
.SECONDARY:

demo: $(VENV)/.with-plot
	$(BIN)/python examples/demo.py

test: $(VENV)/.with-test
	$(BIN)/ruff check .
	$(BIN)/mypy
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto

bench: $(VENV)/.with-bench
	$(BIN)/python benchmarks/run.py

$(VENV)/.with-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
