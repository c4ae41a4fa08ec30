PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PUBLIC_DATA ?= ../shared/data
ATLAS_SLIDES ?= ../atlas
export PUBLIC_DATA ATLAS_SLIDES

.PHONY: demo test test-quick lint whole-slides accuracy repeatability workbench benchmark benchmark-service check-install \
	dossier fault-run check-image check-chart \
	models cells-model tls-model predictors

demo: .venv/base
	$(BIN)/lymphlens demo

test: .venv/dev
	$(BIN)/pytest

test-quick: .venv/dev
	$(BIN)/pytest -m quick

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[cohort,train,dev]'
	touch $@ .venv/base

.venv/baseline: .venv/dev
	$(PIP) --no-deps instanseg-torch einops
	touch $@

# The long checks. docs/validation.md has their figures.

dossier: .venv/dev .venv/baseline
	$(BIN)/python -m validation.dossier

accuracy: .venv/dev
	$(BIN)/python -m validation.accuracy

whole-slides: .venv/dev
	$(BIN)/python -m validation.whole_slides

repeatability: .venv/dev
	$(BIN)/python -m validation.repeatability
	$(BIN)/python -m validation.devices

workbench: .venv/dev
	$(BIN)/python -m validation.workbench

benchmark: .venv/dev .venv/baseline
	$(BIN)/python -m validation.speed

benchmark-service: .venv/dev
	$(BIN)/python -m validation.intake
	$(BIN)/python -m validation.dashboard

fault-run: .venv/dev
	$(BIN)/python -m validation.faults

check-image:
	docker/check.sh

check-chart: .venv/dev
	$(BIN)/python -m validation.chart

check-install: .venv/dev
	$(BIN)/python -m validation.install

# The shipped packs. Training resumes from build/checkpoints; delete that to start afresh.

models: cells-model tls-model predictors

cells-model: .venv/dev
	$(BIN)/python -m validation.training_fields
	$(BIN)/python -m validation.cells_model --out models/cells

tls-model: .venv/dev
	$(BIN)/python -m validation.tls_model --out models/tls

predictors: .venv/dev
	$(BIN)/python -m validation.predictors --out models
