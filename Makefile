GO            ?= go
GOLANGCI_LINT ?= golangci-lint
FUZZTIME      ?= 30s
BENCH         ?=
TESTFLAGS     ?=
CONSOLE_TOOLS := host/internal/console/.tools
GUEST         := GOOS=wasip1 GOARCH=wasm GOFLAGS=-trimpath
PLATFORMS     := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64
CROSS         := $(addprefix cross-,$(PLATFORMS))

.PHONY: build test simulate lint lint-console lint-rust cross $(CROSS) fuzz generate chaos bench conformance

build:
	$(GO) build -o bin/ ./cmd/wasmark

test:
	$(GO) test -timeout 20m $(TESTFLAGS) ./...
	@test -d "$$(rustc --print target-libdir --target wasm32-unknown-unknown 2>/dev/null)" || echo "Skipped the Rust tests: they need cargo and the target wasm32-unknown-unknown."
	@command -v chromium chromium-browser google-chrome >/dev/null || echo "Skipped the browser tests: they need Chromium."

# All the schedules. With TESTFLAGS=-race, `make test` runs only a sample.
simulate:
	$(GO) test ./host/internal/runner

# Needs golangci-lint; .ci/run has the version.
lint:
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "gofmt would change: $$files"; exit 1; }
	$(GO) vet ./...
	$(GUEST) $(GO) vet ./sdk/... ./plugins/...
	$(GO) mod tidy -diff
	$(GOLANGCI_LINT) run ./...
	$(GUEST) $(GOLANGCI_LINT) run --tests=false ./sdk/... ./plugins/...

# Needs Node.js.
lint-console:
	npm --prefix $(CONSOLE_TOOLS) ci --no-audit --no-fund
	npm --prefix $(CONSOLE_TOOLS) run lint

# Needs Rust with the target wasm32-unknown-unknown.
lint-rust: export CARGO_TARGET_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/wasmark-ci/cargo-target
lint-rust:
	set -e; for crate in sdk/rust plugins/candles e2e/bench/testdata/rust; do (cd $$crate; cargo fmt --check; \
		cargo clippy --locked --all-targets -- -D warnings; cargo clippy --locked --target wasm32-unknown-unknown -- -D warnings); done
	rustfmt --check --edition 2024 host/internal/scaffold/rust/src/lib.rs host/internal/meter/testdata/rust/guest.rs

cross: $(CROSS)

$(CROSS): cross-%:
	CGO_ENABLED=0 GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) $(GO) build -o bin/$*/ ./cmd/wasmark

# go test fuzzes one target at a time.
fuzz:
	@set -e; for dir in $$(grep -rl --include='*_test.go' '^func Fuzz' . | sed 's|/[^/]*$$||' | sort -u); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' $$dir/*_test.go); do \
			echo "$$dir $$target"; \
			$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$dir; \
		done; \
	done

generate:
	$(GO) generate ./...

# Real processes under faults, for about five minutes. `make test` runs the short form. CHAOS='-seed 7' varies it.
chaos:
	$(GO) test -count=1 -timeout 30m -v ./e2e/chaos -long $(CHAOS)

# make bench BENCH=-help lists the options.
bench:
	$(GO) run ./e2e/bench $(BENCH)

# Compares replay with Flink's output, and serve with replay, on real data, which is kept beside the checkout. Needs python3.
conformance: build
	../shared/conformance/check $(CURDIR)/bin/wasmark
	CONFORMANCE_CASES=$(CURDIR)/../shared/conformance/cases $(GO) test -count=1 -run ServeAgreesWithReplay ./e2e
