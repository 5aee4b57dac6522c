PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint pins regenerate benchmark conformance

demo: .venv/installed
	@$(BIN)/trainsleuth demo

test: .venv/installed .control-plane/installed
	$(BIN)/pytest -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python benchmarks/log_speed.py

conformance: .venv/installed
	sh scripts/check-conformance.sh

regenerate: .venv/installed
	$(BIN)/python -m scripts.regenerate

pins: .venv/installed
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --all-extras --group dev pyproject.toml -o requirements.txt

.venv/installed: pyproject.toml requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.txt uv
	$(BIN)/uv pip install -q --python $(BIN)/python -r requirements.txt -e .
	touch $@

.control-plane/installed: scripts/install-control-plane.sh
	sh $< "$(CURDIR)/.control-plane"
