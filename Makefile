PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv/oldest
JOBS ?= 2
# The versions that the tests and the documented figures use. pyproject.toml admits a range.
TORCH ?= torch==2.14.1 torchvision==0.29.1

.PHONY: run test lint install data test-oldest test-slurm perf docs release

run: data
	$(BIN)/clgen-bench run --benchmark fmnist-2cls --strategy introgan

test: data
	$(BIN)/pytest --numprocesses $(JOBS) --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy must see strategies/ under the name that it installs as.
	mkdir -p .venv/mypy && ln -sfn ../../strategies .venv/mypy/clgen_strategies
	MYPYPATH=.venv/mypy $(BIN)/mypy -p clgen_bench -p clgen_strategies

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH) --editable '.[dev]'
	touch $@

# Root gets Debian's package where there is apt. Anyone else, or if that fails, gets the download.
data: install
	@if [ ! -d /usr/share/datasets/fashion-mnist ] && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq; apt-get install -y -qq dataset-fashion-mnist || true; \
	fi
	$(BIN)/clgen-bench data fetch fashion-mnist

# On the lowest version of each library that pyproject.toml names. uv can choose those, and pip cannot.
test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/clgen-bench data fetch fashion-mnist
	$(OLDEST)/bin/pytest --numprocesses $(JOBS) --dist worksteal

$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install --quiet uv
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --editable '.[test]'
	touch $@

test-slurm: data
	tests/slurm/with-slurm $(BIN)/pytest -m slurm tests/slurm

perf: data
	$(BIN)/python -m tools.perf $(ONLY)

docs: install
	$(BIN)/python -m tools.pages

release: install
	$(BIN)/python -m tools.release $(CHANGED)
