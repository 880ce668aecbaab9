# `make run` and `make test` need only Rust and a C compiler. The rest installs its tools under TOOLS.

export TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/vocfleet-tools
export VOCFLEET_TEST_DATA ?= $(abspath ../shared/data)
TARGET := $(or $(CARGO_TARGET_DIR),target)
WITH_TOOLS := PATH="$(TOOLS)/bin:$(TOOLS)/python/bin:$$PATH"
RELEASE := VOCFLEET_BIN=$(TARGET)/release/vocfleet
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
ARCHIVE := vocfleet-$(VERSION)-$(shell uname -m)-linux

.PHONY: run test test-full test-torch soak lint bench dist tools release

run:
	cargo run --release --locked -- demo

test:
	cargo test --workspace --locked

test-full: tools
	cargo build --workspace --all-targets --locked
	$(WITH_TOOLS) tests/ignored.sh
	$(WITH_TOOLS) VOCFLEET_BIN=$(TARGET)/debug/vocfleet pytest
	$(MAKE) test-torch

# Last, as it builds the program anew.
test-torch: export LIBTORCH = $(TOOLS)/libtorch
test-torch: tools
	cargo clippy --workspace --all-targets --locked --features torch -- -D warnings
	LD_LIBRARY_PATH=$(LIBTORCH)/lib cargo test --workspace --locked --features torch --lib --test truth -- --nocapture torch on_five
	cargo build --workspace --locked --features torch
	$(WITH_TOOLS) VOCFLEET_BIN=$(TARGET)/debug/vocfleet pytest tests/full/test_plant_services.py -k 'training and distributed'

soak: tools release
	cargo test --workspace --locked -- --ignored --nocapture on_a_hundred
	$(WITH_TOOLS) $(RELEASE) pytest -m soak -s

lint: tools
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(WITH_TOOLS) ruff format --check .
	$(WITH_TOOLS) ruff check .
	$(WITH_TOOLS) mypy benches examples tests/full/support tests/released
	$(WITH_TOOLS) buf lint proto
	for released in tests/released/*/api.binpb; do $(WITH_TOOLS) buf breaking proto --against $$released || exit; done

bench: export LIBTORCH = $(TOOLS)/libtorch
bench: tools release
	cargo build --release --locked -p setpoint --example time_setpoints --features surrogate/torch
	$(WITH_TOOLS) $(RELEASE) python benches/run.py $(ONLY)

dist:
	cargo build --release --locked
	cargo build --release --locked -p can-gateway
	rm -rf dist/$(ARCHIVE)
	mkdir -p dist/$(ARCHIVE)/completions
	cp $(TARGET)/release/vocfleet $(TARGET)/release/vocfleet-gateway dist/$(ARCHIVE)
	cp services/can-gateway/vocfleet-gateway.service services/can-gateway/gateway.example.toml dist/$(ARCHIVE)
	cp -r README.md LICENSE CHANGELOG.md docs examples proto dist/$(ARCHIVE)
	for shell in bash zsh fish; do \
		$(TARGET)/release/vocfleet completions $$shell > dist/$(ARCHIVE)/completions/vocfleet.$$shell; \
	done
	tar -C dist -czf dist/$(ARCHIVE).tar.gz $(ARCHIVE)

tools:
	tests/install.sh

release:
	cargo build --release --workspace --bins --examples --locked
