PYTHON ?= $(shell command -v python$$(cat .python-version) || command -v python3)
BIN := .venv/bin
DEMO_TABLES := runs/demo-tables
SITE := import site; print(site.getsitepackages()[0])

.PHONY: run test test-libraries lint demo pictures bench

run: .venv/.app  ## Install if needed, and open the demo
	$(BIN)/canviz

test: .venv/.dev  ## Every test, the browser's included
	@test -n "$$CHROMIUM" || command -v chromium || command -v google-chrome || $(BIN)/playwright install chromium
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup

test-libraries: .venv-libraries/.installed  ## The ready adapters, against the real libraries
	.venv-libraries/bin/python -m pytest -q tests/libraries/test_libraries.py tests/libraries/test_discovery.py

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
	for name in app models own_model explanations gates bootstrap cases scale "scale memory" interfaces; do $(BIN)/python -m benchmarks.$$name || exit; done

.venv/.app: requirements.txt pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt -e .
	touch $@

.venv/.dev: .venv/.app
	$(BIN)/pip install -q -c requirements.txt -e ".[dev]"
	touch $@

# It sees .venv's packages, which saves a second torch, and .venv never sees the libraries.
.venv-libraries/.installed: .venv/.dev
	$(PYTHON) -m venv .venv-libraries
	$(BIN)/python -c '$(SITE)' > "$$(.venv-libraries/bin/python -c '$(SITE)')/main.pth"
	.venv-libraries/bin/pip install -q -c requirements.txt -e ".[deepctr,rechub,fuxictr]"
	touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -r $<
	touch $@
