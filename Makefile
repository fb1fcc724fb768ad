PYTHON ?= python3
BIN := .venv/bin
DEMO_TABLES := runs/demo-tables

.PHONY: run test lint demo pictures bench

run: .venv/.app  ## Install if needed, and open the demo
	$(BIN)/canviz

test: .venv/.dev  ## Every test, the browser's included
	@test -n "$$CHROMIUM" || command -v chromium || command -v google-chrome || $(BIN)/playwright install chromium
	$(BIN)/pytest -q

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/.app  ## Rebuild models/demo
	$(BIN)/pip install -q -c requirements.txt -e ".[demo]"
	$(BIN)/python models/prepare_demo.py $(DEMO_TABLES)
	$(BIN)/canviz train $(DEMO_TABLES)/events.parquet --items $(DEMO_TABLES)/items.parquet \
		--users $(DEMO_TABLES)/households.parquet --config models/demo.toml --out models/demo --overwrite

pictures: .venv/.dev  ## Retake the pictures in docs/
	$(BIN)/python -m docs.take_pictures

bench: .venv/.dev .venv-peers/.installed  ## Rewrite the timings in benchmarks/results.json
	for name in app explanations gates cases; do $(BIN)/python -m benchmarks.$$name || exit; done

.venv/.app: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt -e .
	touch $@

.venv/.dev: .venv/.app
	$(BIN)/pip install -q -c requirements.txt -e ".[dev]"
	touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -r $<
	touch $@
