PYTHON ?= python3
BIN := .venv/bin
export RAY_USAGE_STATS_ENABLED := 0

.PHONY: setup bytecode demo demo-cluster test lint test-local test-core test-runs test-trainer test-simulation test-cluster bench generate

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "Ray needs Python 3.11 to 3.14; set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[operator,rllib,envs,analysis,dev]'
	touch $@

# The tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the source again.
bytecode: setup
	$(BIN)/python -m compileall -q operator/rlsweep trainer-image/rlsweep_trainer

demo: setup
	$(BIN)/rlsweep run examples/cartpole.yaml

demo-cluster:
	tests/cluster.sh up
	tests/cluster.sh run kubectl apply -f examples/cartpole.yaml
	tests/cluster.sh run kubectl wait --for=jsonpath='{.status.completionTime}' sweep/cartpole --timeout=15m
	tests/cluster.sh run kubectl get sweeps,trials -o wide
	tests/cluster.sh run kubectl wait --for=condition=Complete sweep/cartpole --timeout=0
	tests/cluster.sh run kubectl wait --for=condition=Complete jobs --all --timeout=1m
	@echo "Look around with 'tests/cluster.sh run kubectl ...', and remove the cluster with 'tests/cluster.sh down'."

# All but the core tests run in the time that the cluster's tests spend waiting.
test: lint
	tests/e2e/run.sh test-core test-runs test-trainer test-simulation

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-local: test-core test-runs test-trainer

RUNS := tests/local tests/programs

test-core: bytecode
	$(BIN)/pytest -q -n 2 --dist worksteal $(addprefix --ignore ,$(RUNS) tests/trainer tests/simulation tests/e2e)

# These two have one process each, since they run beside each other and the cluster.
test-runs: bytecode
	$(BIN)/pytest -q $(RUNS)

test-trainer: bytecode
	$(BIN)/pytest -q tests/trainer

test-simulation: setup
	nice -n 19 $(BIN)/pytest -q -n 2 --dist worksteal --timeout 2400 tests/simulation

test-cluster: bytecode
	tests/e2e/run.sh

# About two hours, on an otherwise idle Linux machine where the test cluster can start.
bench: setup
	benchmarks/offline.sh $(BIN)/python benchmarks/local.py
	benchmarks/offline.sh $(BIN)/python benchmarks/scale/measure.py
	benchmarks/offline.sh $(BIN)/python benchmarks/ui.py
	tests/cluster.sh up
	tests/cluster.sh run $(BIN)/python benchmarks/pods.py && tests/cluster.sh run $(BIN)/python benchmarks/quota.py \
	  && tests/cluster.sh run $(BIN)/python benchmarks/scripts.py && tests/cluster.sh run $(BIN)/python benchmarks/shared_pods.py \
	  && tests/cluster.sh run $(BIN)/python benchmarks/multi_pod.py; \
	  status=$$?; tests/cluster.sh down; exit $$status

generate: setup
	$(BIN)/python -m rlsweep.api.crds .
	$(BIN)/python -m rlsweep.api.schema .
