# Every target sets up what it needs from Go, Python 3.11 or later, and make.

PYTHON ?= python3
FUZZTIME ?= 10m
# Runs what starts Ray or Dask.
OFFLINE ?= $(CURDIR)/scripts/offline
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
BIN := $(CURDIR)/.venv/bin

export CGO_ENABLED := 0

.PHONY: demo test test-large test-install test-cluster test-portable lint fuzz bench clean

demo: .venv/test.ready
	$(BIN)/python examples/digits/demo.py

test: .venv/test.ready
	go test -short ./...
	$(BIN)/pytest -m "not (large or install or cluster or torch)"

# The tests that take gigabytes or minutes.
test-large: .venv/test.ready
	go test ./...
	$(BIN)/pytest -m "large and not (cluster or torch)"

test-install: .venv/test.ready .venv/dev.ready
	$(BIN)/pytest -m install

# Needs Linux and iproute2.
test-cluster: .venv/test.ready .venv/dask.ready .venv/ray.ready
	go mod download
	$(OFFLINE) $(BIN)/pytest -m cluster

# Needs qemu-user.
test-portable:
	GOARCH=386 go test -short ./...
	GOARCH=arm64 go test -short -timeout 30m -exec qemu-aarch64 ./...
	GOARCH=s390x go test -short -timeout 30m -exec qemu-s390x ./...
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOOS=windows GOARCH=amd64 go vet ./...

lint: .venv/test.ready .venv/dev.ready build/golangci-lint
	build/golangci-lint run
	cd bench && ../build/golangci-lint run
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict

fuzz:
	fuzz/run $(FUZZTIME)

# Rewrites the table and the chart of docs/performance.md. Nothing can be fetched once it is offline.
OFFBAND_MODELS ?= $(CURDIR)/build/models
bench: .venv/bench.ready
	go build -o pyinterop/_offband_command/offband ./cmd/offband
	cd bench && go mod download && $(BIN)/python -m suites.models $(OFFBAND_MODELS)
	cd bench && OFFBAND_MODELS=$(OFFBAND_MODELS) $(OFFLINE) $(BIN)/python report.py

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
