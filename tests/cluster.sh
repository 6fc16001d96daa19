#!/usr/bin/env bash
# A throwaway cluster for the end-to-end tests: kind where a Docker engine answers, otherwise the
# one-node cluster of node.sh. It has a kubeconfig of its own, and never reads or writes yours.
#
#   cluster.sh up            start it, with the images, the chart, two stand-in GPUs and a claim `sweeps`
#   cluster.sh run CMD...    run CMD against it
#   cluster.sh down          remove it
#   cluster.sh build         only build the images
#   cluster.sh reload        rebuild the images and restart the operator, after a change of source
#   cluster.sh restart-api   kill the API server, and wait until it is back
#   cluster.sh on-node CMD.. run CMD on the node itself, beside containerd
#   cluster.sh usable        succeed if a cluster can start here
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
home=${XDG_CACHE_HOME:-$HOME/.cache}/rlsweep-cluster
node=$root/tests/node.sh
kind_name=rlsweep-test
version_in() { sed -n 's/^appVersion: //p' "$1/charts/rlsweep/Chart.yaml"; }
# The source of each earlier release, for the tests that upgrade from it or run its trainer image.
export RLSWEEP_TEST_RELEASES=$home/releases
# It holds nothing of ours.
plain_image=localhost/plain-python:3

if timeout 10 docker info >/dev/null 2>&1; then provider=kind; else provider=node; fi
export RLSWEEP_TEST_PROVIDER=$provider RLSWEEP_TEST_VOLUMES=$home/volumes
unset HELM_KUBECONTEXT HELM_KUBEAPISERVER HELM_NAMESPACE KUBERNETES_SERVICE_HOST KUBERNETES_MASTER

kind_usable() { type kind kubectl helm >/dev/null; }
kind_run() { KUBECONFIG=$home/kubeconfig "$@"; }
kind_inside() { docker exec $kind_name-control-plane "$@"; }
kind_host() { kind_inside ip route show default | cut -d' ' -f3; }
kind_down() { kind_run kind delete cluster --name $kind_name; }
kind_load() { kind_run kind load docker-image --name $kind_name "$1"; }

kind_up() {
  kind_run kind create cluster --name $kind_name --wait 3m --config - <<END
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
    extraMounts: [{hostPath: "$RLSWEEP_TEST_VOLUMES", containerPath: "$RLSWEEP_TEST_VOLUMES"}]
END
  kind_run kubectl patch node $kind_name-control-plane --subresource=status --type=merge \
    -p '{"status": {"capacity": {"nvidia.com/gpu": "2"}}}'
}

kind_prepare() { docker build -t $plain_image - <<<"FROM python:3.11-slim"; }
kind_build() { docker build "$@"; }

kind_restart_api() {
  kind_inside sh -c 'crictl stop --timeout 0 "$(crictl ps -q --name kube-apiserver)"'
  for _ in $(seq 120); do sleep 1 && kind_run kubectl get --raw /readyz >/dev/null 2>&1 && return; done
  return 1
}

node_usable() { "$node" usable; }
node_run() { "$node" run "$@"; }
node_inside() { "$node" inside "$@"; }
node_host() { echo 10.244.0.1; }
node_up() { "$node" up; }
node_down() { "$node" down; }
node_load() { "$node" load "$1"; }
node_restart_api() { "$node" restart-api; }

node_prepare() {
  "$node" usable || "$node" install
  "$node" base >/dev/null
  buildah tag localhost/python-base $plain_image
}

node_build() {
  local variable options=(--quiet --layers --isolation chroot --build-arg BASE=localhost/python-base)
  for variable in PIP_FIND_LINKS PIP_CERT; do
    [[ -e ${!variable:-} ]] && options+=(--build-arg "$variable=${!variable}" -v "${!variable}:${!variable}:ro")
  done
  buildah bud "${options[@]}" "$@" >/dev/null
}

usable() { ${provider}_usable; }
# A second build waits for the first, and then finds its layers.
build() (
  exec 9>"$home/build.lock"
  ! type flock >/dev/null 2>&1 || flock 9
  echo "building the images"
  ${provider}_prepare
  for archive in "$root"/tests/fixtures/*/source.tar.xz; do
    tree=$RLSWEEP_TEST_RELEASES/$(basename "$(dirname "$archive")")
    mkdir -p "$tree" && tar -xJf "$archive" -C "$tree"
  done
  for tree in "$root" "$RLSWEEP_TEST_RELEASES"/*; do
    tag=$(version_in "$tree")
    ${provider}_build -f "$tree/operator/Dockerfile" -t "localhost/rlsweep-operator:$tag" "$tree"
    ${provider}_build -f "$tree/trainer-image/Dockerfile" --build-arg TORCH=cpu -t "localhost/rlsweep-trainer:$tag" "$tree"
  done
)
# RLSWEEP_TEST_HOST is the address at which pods reach a server that CMD starts.
run() { RLSWEEP_TEST_HOST=$(${provider}_host) ${provider}_run "$@"; }
on-node() { ${provider}_inside "$@"; }
restart-api() { ${provider}_restart_api; }

load() {
  local tree part
  ${provider}_load $plain_image
  for tree in "$root" "$RLSWEEP_TEST_RELEASES"/*; do
    for part in operator trainer; do ${provider}_load "localhost/rlsweep-$part:$(version_in "$tree")"; done
  done
}

down() {
  # Trials write as other users, so only the node can remove their files.
  [[ $provider == node ]] || kind_inside find "$RLSWEEP_TEST_VOLUMES" -mindepth 1 -delete 2>/dev/null || true
  ${provider}_down
  rm -rf "$RLSWEEP_TEST_VOLUMES"
}

up() {
  build
  down
  mkdir -p "$RLSWEEP_TEST_VOLUMES/default" && chmod 777 "$RLSWEEP_TEST_VOLUMES/default"
  ${provider}_up
  load
  run kubectl apply -f - <<END
apiVersion: v1
kind: Namespace
metadata: {name: rlsweep-system, labels: {pod-security.kubernetes.io/enforce: restricted}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: sweeps}
spec:
  capacity: {storage: 5Gi}
  accessModes: [ReadWriteMany]
  hostPath: {path: "$RLSWEEP_TEST_VOLUMES/default"}
  claimRef: {name: sweeps, namespace: default}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: sweeps, namespace: default}
spec: {accessModes: [ReadWriteMany], storageClassName: "", resources: {requests: {storage: 5Gi}}}
END
  run helm install rlsweep "$root/charts/rlsweep" --namespace rlsweep-system --wait --timeout 3m >/dev/null
  echo "the $provider cluster is ready; the files of the claim sweeps are in $RLSWEEP_TEST_VOLUMES/default"
}

reload() {
  build
  load
  run helm upgrade rlsweep "$root/charts/rlsweep" --namespace rlsweep-system >/dev/null
  run kubectl --namespace rlsweep-system rollout restart deployment/rlsweep
  run kubectl --namespace rlsweep-system rollout status deployment/rlsweep
}

mkdir -p "$home"
case ${1:-} in
  up | run | down | build | reload | restart-api | on-node | usable) "$@" ;;
  *) sed -n '2,12s/^# \?//p' "$0" >&2; exit 2 ;;
esac
