GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
NATS_CLI := github.com/nats-io/natscli/nats@v0.5.0
TOOLS ?= $(CURDIR)/bin/tools

.DEFAULT_GOAL := help
.PHONY: bench help cluster chaos fuzz build demo test race lint format tools ci clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-8s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build the CLI and the four pools into bin/
	go build -o bin/ ./cmd/...

demo: ## Approve a refund, kill its worker mid-call, and count the refunds
	go run ./cmd/countersign demo

test: ## Run the tests
	go test ./...

cluster: build ## Run three NATS servers with TLS and the four pools on loopback
	go build -o bin/ github.com/nats-io/nats-server/v2 ./deploy/cluster
	exec bin/cluster $(ARGS)

bench: build ## Time Countersign beside DBOS (ARGS=pools, scale, settle, doors or soak for the rest)
	go build -o bin/ github.com/nats-io/nats-server/v2
	go -C bench build -o ../bin/ .
	bin/bench --bin bin $(ARGS)

chaos: ## Kill at every seam, then run 10,000 operations through 200 faults (SEED=n)
	go test ./test/sim -count=1 -seeds 100
	go test ./test/chaos -count=1 -v -timeout 15m -full -seed $(or $(SEED),0)

fuzz: ## Run each fuzz target for FUZZTIME (default 10s)
	@set -e; grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		echo "$$name in $${file%/*}"; go test "$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(or $(FUZZTIME),10s); \
	done

race: ## Run the tests under the race detector
	go test -race ./...

lint: $(TOOLS)/golangci-lint ## Check formatting, go vet and golangci-lint
	@files=$$(gofmt -l .); test -z "$$files" || { echo "run 'make format' on: $$files"; exit 1; }
	go vet ./...
	$(TOOLS)/golangci-lint run
	cd bench && go vet ./... && $(TOOLS)/golangci-lint run

format: ## Format the code
	gofmt -w .

tools: $(TOOLS)/golangci-lint $(TOOLS)/nats ## Install the pinned linter and the nats CLI into bin/tools/

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install $(GOLANGCI_LINT)

$(TOOLS)/nats:
	GOBIN=$(TOOLS) go install $(NATS_CLI)

ci: ## Run all that CI runs
	.ci/run

clean: ## Remove what the other targets built
	rm -rf bin
