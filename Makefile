# `make demo`, `make browser` and `make test` each do all the set-up that they need, in .venv.
PYTHON ?= python3
BIN := .venv/bin
PAGE := examples/browser
MODEL = $(PAGE)/model
PORT = 8080

.PHONY: demo browser test lint

demo: .venv/installed
	$(BIN)/acclimate demo

browser: .venv/installed $(PAGE)/node_modules | $(MODEL)
	$(BIN)/acclimate export $(MODEL) --out $(PAGE)/model.onnx
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory $(PAGE) $(PORT)

test: .venv/installed-dev $(if $(shell command -v npm),$(PAGE)/node_modules)
	$(BIN)/pytest -n auto --dist loadfile -rfEs

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(PAGE)/model: | .venv/installed
	$(BIN)/python $(PAGE)/train.py $@

$(PAGE)/node_modules: $(PAGE)/package-lock.json
	npm ci --prefix $(PAGE) --ignore-scripts --no-audit --no-fund

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[serve]"
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
