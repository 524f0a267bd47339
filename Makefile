# `make demo` and `make test` need only Python 3.11 or later. Each makes .venv if it is not there.

PYTHON ?= python3
CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test lint tools

demo: .venv/.installed
	.venv/bin/python examples/demo.py

test: .venv/.installed-dev tools
	.venv/bin/python -m pytest $(ARGS)

lint: .venv/.installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The real programs that integration tests run. Whatever is not on PATH goes into .tools; without it, its tests skip.
tools:
	@missing=; \
	for name in redis-server consul nomad docker-compose; do \
		command -v $$name > /dev/null || missing="$$missing $$name"; \
	done; \
	for folder in "$$CNI_PLUGINS" .tools/lib/cni /opt/cni/bin; do \
		[ -x "$$folder/bridge" ] && cni=found; \
	done; \
	[ -n "$$cni" ] || missing="$$missing cni-plugins"; \
	[ -n "$$missing" ] || exit 0; \
	[ -n "$(CONDA)" ] || { echo "Not installed, and neither micromamba nor conda is here to do it:$$missing"; exit 0; }; \
	for name in $$missing; do \
		[ -d .tools/conda-meta ] && verb=install || verb=create; \
		echo "Installing $$name into .tools"; \
		"$(CONDA)" $$verb --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge $$name \
			|| echo "Could not install $$name."; \
	done

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "serai needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.installed
