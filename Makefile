# `make demo` and `make test` need only Python 3.11 or later. Each makes .venv if it is not there.

PYTHON ?= python3
CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
LOCK := requirements-dev.txt
INSTALL := .venv/bin/pip install --quiet --disable-pip-version-check
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/bin

# Most integration tests wait more than they compute, so one more than the cores; 12 is what their ports allow.
JOBS ?= $(shell $(PYTHON) -c 'import os; print(min(12, len(os.sched_getaffinity(0)) + 1))')
PYTEST := .venv/bin/python -m pytest --numprocesses $(JOBS) --dist loadfile

.PHONY: demo test check unit lint lock tools

demo: .venv/.installed
	.venv/bin/python examples/demo.py

test: .venv/.installed-dev tools
	$(PYTEST) $(ARGS)

# All that needs no server, side by side.
check: .venv/.installed-dev
	@$(MAKE) --no-print-directory --keep-going --jobs 2 --output-sync lint unit

unit: .venv/.installed-dev
	$(PYTEST) --quiet tests/unit tests/formats

lint: .venv/.installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/mypy --strict

# Brings the pins in line with pyproject.toml, moving as few as it can. ARGS=--upgrade takes the newest of each.
lock: | .venv/bin/pip
	$(INSTALL) --constraint $(LOCK) uv
	.venv/bin/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command 'make lock' --output-file $(LOCK) $(ARGS) pyproject.toml

# The real programs that integration tests run. Whatever is not on PATH goes into .tools; without it, its tests skip.
tools:
	@.ci/programs .tools/programs || echo "The tests of Docker's engine, Traefik and the like will skip."
	@missing=; \
	for name in redis-server consul vault nomad docker-compose; do \
		command -v $$name > /dev/null || missing="$$missing $$name"; \
	done; \
	for folder in "$$CNI_PLUGINS" .tools/lib/cni /opt/cni/bin; do \
		[ -x "$$folder/bridge" ] && cni=found; \
	done; \
	[ -n "$$cni" ] || missing="$$missing cni-plugins"; \
	[ -n "$$missing" ] || exit 0; \
	[ -n "$(CONDA)" ] || { echo "Not installed, and neither micromamba nor conda is here to do it:$$missing"; exit 0; }; \
	mkdir -p .tools/conda-meta && touch .tools/conda-meta/history; \
	for name in $$missing; do \
		echo "Installing $$name into .tools"; \
		"$(CONDA)" install --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge $$name \
			|| echo "Could not install $$name."; \
	done

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "serai needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml $(LOCK) | .venv/bin/pip
	$(INSTALL) --constraint $(LOCK) --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml $(LOCK) | .venv/bin/pip
	$(INSTALL) --constraint $(LOCK) --editable '.[dev]'
	@touch $@ .venv/.installed
