#!/usr/bin/env bash
# Starts a cluster, runs the end-to-end tests on it, and removes it.
#
#   run.sh [FIRST LATER...]   also make these targets, on the cores that the cluster leaves idle: FIRST while
#                             it starts, and the others side by side while the tests run that have it to themselves
set -euo pipefail
cd "$(dirname "$0")/../.."

also() { [[ $# == 0 ]] || make --no-print-directory --keep-going "$@"; }
side_by_side() { [[ $# == 0 ]] || also --jobs "$@"; }
# A background job would otherwise ignore Ctrl-C.
background() { (trap - INT && "$@") & }

if ! tests/cluster.sh usable; then
  also "$@"
  echo "The cluster tests need Docker with kind, kubectl and helm; or root on Debian, with cgroup v1 and micromamba." >&2
  [[ -z ${CI:-} ]] || exit 1
  echo "They were skipped." >&2
  exit 0
fi

trap 'tests/cluster.sh down' EXIT
background tests/cluster.sh up
status=0
also "${@:1:1}" || status=1
wait $!
# These mostly wait, each in a namespace of its own.
tests/cluster.sh run .venv/bin/pytest -q tests/e2e -m 'not alone' -n 5 --dist worksteal || status=1
tests/cluster.sh run .venv/bin/pytest -q tests/e2e -m quiet || status=1
background side_by_side "${@:2}"
later=$!
tests/cluster.sh run .venv/bin/pytest -q tests/e2e -m 'alone and not quiet' --ignore tests/e2e/test_readme.py || status=1
# A small machine has room for only one running cluster. The nodes stop at once, but their files take long to go.
background tests/cluster.sh delete
tests/cluster.sh run .venv/bin/pytest -q tests/e2e/test_readme.py || status=1
wait $! || status=1
wait $later || status=1
exit $status
