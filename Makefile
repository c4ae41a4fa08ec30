PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PUBLIC_DATA ?= ../shared/data
export PUBLIC_DATA

.PHONY: demo test test-quick lint accuracy tls-study workbench benchmark benchmark-service check-install \
	dossier fault-run check-image check-chart \
	models cells-model compartments-model tls-model predictors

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

tls-study: .venv/dev
	$(BIN)/python -m validation.tls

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

CHECKPOINT = --checkpoint build/checkpoints/$@.pt
ATLAS := --slides $(PUBLIC_DATA) --terms MIT --credit 'Pathology Atlas, Balci; model-labelled outlines'

models: cells-model compartments-model tls-model predictors

cells-model: .venv/dev
	$(BIN)/python -m validation.uniform_fields
	$(BIN)/python -m validation.unlabelled_fields
	$(BIN)/lymphlens train cells $(PUBLIC_DATA)/nuclei build/uniform-fields \
		--unlabelled build/unlabelled-fields --out models/cells --version 3.0.0 $(CHECKPOINT)

compartments-model: .venv/dev
	$(BIN)/lymphlens train compartments $(PUBLIC_DATA)/regions $(PUBLIC_DATA)/patches \
		--annotations validation/labels/regions.csv --out models/compartments $(ATLAS) --version 1.0.0 $(CHECKPOINT)

tls-model: .venv/dev
	$(BIN)/lymphlens train tls validation/labels/regions.csv --out models/tls $(ATLAS) --version 3.0.0 $(CHECKPOINT)

predictors: .venv/dev
	$(BIN)/python -m validation.predictors --out models
