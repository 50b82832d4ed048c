# Every target sets up what it needs from Go, Python 3.11 or later, and make.

PYTHON ?= python3
# Runs what starts Ray or Dask.
OFFLINE ?= $(CURDIR)/scripts/offline
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
BIN := $(CURDIR)/.venv/bin

export CGO_ENABLED := 0

.PHONY: demo test test-large test-cluster lint bench clean

demo: .venv/demo.ready
	$(BIN)/python examples/digits/demo.py

test: .venv/test.ready
	go test -short ./...
	$(BIN)/pytest -m "not large and not cluster"

# The tests that take gigabytes or minutes.
test-large: .venv/test.ready
	go test ./...
	$(BIN)/pytest -m "large and not cluster"

test-cluster: .venv/test.ready .venv/cluster.ready
	$(OFFLINE) $(BIN)/pytest -m cluster

lint: .venv/test.ready .venv/cluster.ready .venv/dev.ready build/golangci-lint
	build/golangci-lint run
	cd bench && ../build/golangci-lint run
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict

# Rewrites the table and the chart of docs/performance.md.
bench: .venv/test.ready .venv/cluster.ready .venv/bench.ready
	cd bench && go mod download && go vet .
	cd bench && $(OFFLINE) $(BIN)/python report.py

clean:
	rm -rf .venv build

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The package, editable, with one of its extras.
.venv/%.ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

build/golangci-lint:
	GOBIN=$(CURDIR)/build go install $(GOLANGCI_LINT)
