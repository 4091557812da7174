GO            ?= go
GOLANGCI_LINT ?= golangci-lint
FUZZTIME      ?= 30s
BENCH         ?=
TESTFLAGS     ?=
CONSOLE_TOOLS := host/internal/ui/console/.tools
GUEST         := GOOS=wasip1 GOARCH=wasm GOFLAGS=-trimpath
PLATFORMS     := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64
CROSS         := $(addprefix cross-,$(PLATFORMS))

# The oldest NATS server that the manual names for each guarantee.
OLDEST_exactly_once  := v2.12.1
OLDEST_at_least_once := v2.10.27
OLDEST_at_most_once  := v2.10.27
GUARANTEES           := exactly_once at_least_once at_most_once
OLD_SERVER_RUNS      := $(addprefix test-old-server-,$(GUARANTEES))

# Without the checkout's path in what is compiled, a copy of it, or of the released commit, builds from the same cache.
export GOFLAGS := $(shell $(GO) env GOFLAGS) -trimpath

# The end-to-end tests of one run share their programs, and all its tests share a compile cache that starts empty.
E2E_PROGRAMS := E2E_WASMARK=$(CURDIR)/bin/e2e/wasmark$(shell $(GO) env GOEXE) E2E_NATS_SERVER=$(CURDIR)/bin/e2e/nats-server$(shell $(GO) env GOEXE)
E2E_ENV      := $(E2E_PROGRAMS) TEST_COMPILE_CACHE=$(CURDIR)/bin/e2e/compiled
GO_TEST      := $(E2E_ENV) $(GO) test

# The race detector does not instrument wazero's compiler, where it would spend most of its time.
# Leave out only packages that do not synchronise, or there will be false reports.
RACE_FLAGS := -race $(foreach package,ssa backend/...,-gcflags=github.com/tetratelabs/wazero/internal/engine/wazevo/$(package)=-race=false)
# A takeover, a handover, a shared consumer under load, and plugin swaps under load.
RACE_HOST_TESTS := DeadHostsPipelinesMove|StoppedHostHandsOver|ManyPipelinesShareAReader|SwapsUnderLoad

.PHONY: build e2e-programs test test-race-host test-old-servers test-old-servers-short $(OLD_SERVER_RUNS) compile-old-servers repro simulate lint lint-console lint-rust cross $(CROSS) fuzz generate chaos bench conformance jobs inputs test-arm64

build:
	$(GO) build -o bin/ ./cmd/wasmark

e2e-programs:
	rm -rf bin/e2e/compiled
	$(GO) build -o bin/e2e/ ./cmd/wasmark github.com/nats-io/nats-server/v2

# RACE=1 adds the race detector, which needs a C compiler.
test: e2e-programs
	$(if $(RACE),CGO_ENABLED=1) $(GO_TEST) $(if $(RACE),$(RACE_FLAGS)) -timeout 30m $(TESTFLAGS) ./...
	@test -d "$$(rustc --print target-libdir --target wasm32-unknown-unknown 2>/dev/null)" || echo "Skipped the Rust tests: they need cargo and the target wasm32-unknown-unknown."
	@command -v chromium chromium-browser google-chrome >/dev/null || echo "Skipped the browser tests: they need Chromium."
	@for program in pg_ctlcluster prometheus systemd-analyze; do command -v $$program >/dev/null || echo "Skipped a test of configs/: it needs $$program."; done
	@git cat-file -e f36e0ec 2>/dev/null || echo "Skipped the upgrade tests: they need the released commit in git's history."
	@unshare --net --mount nft --version >/dev/null 2>&1 || echo "Skipped the partitions and full disks: they need Linux, root, iproute2 and nftables."

# Some end-to-end tests against a host that is built with the race detector. A race report fails the test.
# The flags are those of `make test RACE=1`, so after that the host only has to be linked.
test-race-host: e2e-programs
	CGO_ENABLED=1 $(GO) build $(RACE_FLAGS) -o bin/race/ ./cmd/wasmark
	$(E2E_ENV) E2E_WASMARK=$(CURDIR)/bin/race/wasmark$(shell $(GO) env GOEXE) GORACE=atexit_sleep_ms=0 \
		$(GO) test -count=1 -timeout 10m -run '$(RACE_HOST_TESTS)' $(TESTFLAGS) ./e2e

# The end-to-end tests on the oldest server for each guarantee, without those that start no server.
# With -j3 the three runs go side by side.
OLD_SERVER_TESTS = -skip 'Rust(Unit|Panic)|InstalledBinary|Demo'
test-old-servers: $(OLD_SERVER_RUNS)

$(OLD_SERVER_RUNS): test-old-server-%: e2e-programs
	E2E_GUARANTEE=$* E2E_NATS_VERSION=$(OLDEST_$*) $(GO_TEST) -count=1 -timeout 30m $(OLD_SERVER_TESTS) $(TESTFLAGS) ./e2e

# Fills Go's cache, so that the tests have only to link these servers. One test checks that v2.12.0 is refused.
compile-old-servers:
	set -e; for version in $(sort v2.12.0 $(foreach guarantee,$(GUARANTEES),$(OLDEST_$(guarantee)))); do \
		GOBIN=$(CURDIR)/bin/nats-$$version $(GO) install github.com/nats-io/nats-server/v2@$$version; done

# The tests that depend most on the server.
test-old-servers-short: OLD_SERVER_TESTS = -run 'AtLeastOnce|AtMostOnce|Restart|Redrive|StartAndUntil|LostInput|DeadHost|Checkpoint|GroupsNeeds'
test-old-servers-short: test-old-servers

# All the schedules. Under the race detector, only a sample runs.
simulate:
	$(GO) test ./host/internal/run/runner

# Needs golangci-lint; .ci/run has the version.
# With -trimpath, a cache shared between checkouts would give findings with another's paths, whose nolint comments it cannot read.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint:
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "gofmt would change: $$files"; exit 1; }
	$(GO) vet ./...
	$(GO) vet -tags nooptimiser ./host/internal/wasm/rewrite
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
	rustfmt --check --edition 2024 host/internal/tools/scaffold/rust/src/lib.rs host/internal/wasm/rewrite/testdata/rust/guest.rs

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

# Real processes under faults, for up to half an hour. `make test` runs the short form. CHAOS='-seed 7' varies it.
# Partitions and full disks need Linux, root, iproute2 and nftables.
chaos: e2e-programs
	$(GO_TEST) -count=1 -timeout 60m -v ./e2e/chaos -long $(CHAOS)

# make bench BENCH=-help lists the options.
bench:
	$(GO) run ./e2e/bench $(BENCH)

# Compares replay with Flink's output, and serve with replay, on real data, which is kept beside the checkout. Needs python3.
conformance: build
	../shared/conformance/check $(CURDIR)/bin/wasmark
	CONFORMANCE_CASES=$(CURDIR)/../shared/conformance/cases $(GO) test -count=1 -run ServeAgreesWithReplay ./e2e

# Compares the results of whole jobs with Flink's, on real data, which is kept beside the checkout. Needs python3.
jobs: build
ifeq ($(wildcard ../shared/jobs),)
	@echo "Skipped the jobs: there is no ../shared/jobs."
else
	../shared/jobs/check bin/wasmark
	JOB_CASES=$(CURDIR)/../shared/jobs/cases $(GO) test -count=1 -run JobsGiveTheSameResultsInServe ./e2e
endif

# Replays samples of input as users bring it, which are kept beside the checkout.
inputs: build
ifeq ($(wildcard ../shared/inputs),)
	@echo "Skipped the samples of input: there is no ../shared/inputs."
else
	.ci/inputs bin/wasmark ../shared/inputs
endif

# wazero has a compiler for each processor, so this runs the rewriter's tests and the conformance cases on arm64.
# Needs Linux, qemu-user and python3.
test-arm64: cross-linux-arm64
	GOARCH=arm64 $(GO) test -exec qemu-aarch64 -run 'Shielded|Arithmetic|Version' ./host/internal/wasm/rewrite
	printf '#!/bin/sh\nexec qemu-aarch64 "$$(dirname "$$0")/wasmark" "$$@"\n' >bin/linux-arm64/emulated
	chmod +x bin/linux-arm64/emulated
	../shared/conformance/check $(CURDIR)/bin/linux-arm64/emulated

# Scripts that reproduce reported faults, which are kept beside the checkout. Needs python3, iproute2 and nftables.
# rig.py and lib.py are their libraries.
REPRO_DIR  := ../shared/repro
REPRO      ?= $(filter-out %/rig.py %/lib.py,$(wildcard $(REPRO_DIR)/*.py $(REPRO_DIR)/outside/*.py))
REPRO_JOBS ?= 4
repro: export WASMARK_BIN = $(CURDIR)/bin/wasmark
repro: build
ifeq ($(wildcard $(REPRO_DIR)),)
	@echo "Skipped the scripts: there is no $(REPRO_DIR)."
else
	@# The scripts run with no route out, so they fetch their servers first.
	cd $(REPRO_DIR) && python3 -B -c 'import rig; rig.nats_server("v2.10.27")'
	@printf '%s\n' $(REPRO) | xargs -n 1 -P $(REPRO_JOBS) .ci/repro
endif
