PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench bytecode

demo: .venv/.base
	@$(BIN)/greenroom -C examples/triage run triage

# Each run forks the test process, so the tests that import large SDKs get processes of their own.
SDK_TESTS := $(foreach name,contracts mcp message_conformance paired rates responses_api returned_messages,tests/test_$(name).py)

# The embedded model wants every core, and wastes them when it has to share.
test: .venv/.dev bytecode
	$(BIN)/pytest -n 2 --dist loadfile $(addprefix --ignore=,$(SDK_TESTS) tests/test_embedded.py)
	$(BIN)/pytest -n 2 --dist loadfile $(SDK_TESTS)
	$(BIN)/pytest tests/test_embedded.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/python docs/generate.py

bench: .venv/.base bytecode
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "openai[aiohttp]"
	$(BIN)/python benchmarks/run.py

# An editable install has none where PYTHONDONTWRITEBYTECODE is set, which slows every command.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q src

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Greenroom needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[server,dev]'
	@touch $@ .venv/.base
