#!/usr/bin/env bash
# A throwaway kind cluster with a control plane and two workers. It runs on your Docker engine if one
# answers, and otherwise on that of kind/engine.sh. It has a kubeconfig of its own, and never uses yours.
#
#   cluster.sh up                   start it, with the images, the chart, two stand-in GPUs and a claim `sweeps`
#   cluster.sh up engine            only build the images, so that docker and kind work under `run`
#   cluster.sh run CMD...           run CMD against it, with kubectl, helm, docker and kind
#   cluster.sh down                 remove it
#   cluster.sh delete               remove it, but leave the engine running
#   cluster.sh build                only build the images
#   cluster.sh reload               rebuild the images and restart the operator, after a change of source
#   cluster.sh restart-api          kill the API server, and wait until it is back
#   cluster.sh on-node [NODE] CMD.. run CMD on a node, beside containerd; by default on the control plane
#   cluster.sh usable               succeed if a cluster can start here
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
home=${XDG_CACHE_HOME:-$HOME/.cache}/rlsweep-cluster
name=rlsweep-test
control_plane=$name-control-plane
workers=("$name-worker" "$name-worker2")
version_in() { sed -n 's/^appVersion: //p' "$1/charts/rlsweep/Chart.yaml"; }
# It holds nothing of ours.
plain_image=localhost/plain-python:3

# The source of each earlier release, for the tests that upgrade from it or run its trainer image.
export RLSWEEP_TEST_RELEASES=$home/releases
# Every node has this folder, at the same path.
export RLSWEEP_TEST_VOLUMES=$home/volumes
export RLSWEEP_TEST_PROVIDER=kind KUBECONFIG=$home/kubeconfig
unset HELM_KUBECONTEXT HELM_KUBEAPISERVER HELM_NAMESPACE KUBERNETES_SERVICE_HOST KUBERNETES_MASTER

if timeout 10 docker info >/dev/null 2>&1; then
  engine() {
    case $1 in
      usable) type kind kubectl helm >/dev/null ;;
      run) "${@:2}" ;;
    esac
  }
else
  engine() { "$root/tests/kind/engine.sh" "$@"; }
fi

usable() { engine usable; }

on-node() {
  local node=$control_plane
  if [[ $1 == "$name"-* ]]; then node=$1 && shift; fi
  engine run docker exec "$node" "$@"
}

# RLSWEEP_TEST_HOST is the address at which pods reach a server that CMD starts.
run() {
  RLSWEEP_TEST_HOST=$(on-node ip route show default 2>/dev/null | cut -d' ' -f3 || true) engine run "$@"
}

# A second command waits for the first, and then finds its layers.
locked() (
  exec 9>"$home/build.lock"
  ! type flock >/dev/null 2>&1 || flock 9
  "$@" 9>&-
)

# build_part NAME DOCKERFILE FLAG...: our image, and that of each release. A release's Dockerfile starts from
# the libraries of our image, so its pip adds only what differs, and a node holds the rest only once.
build_part() {
  local image=localhost/rlsweep-$1 file=$2 tree
  shift 2
  # A release's Dockerfile adds the user itself.
  { sed '/^COPY operator/,$d' "$root/$file" && echo 'RUN ! id trainer || userdel --remove trainer'; } |
    engine run docker build -q -f - "$@" -t "$image-libraries" "$root"
  for tree in "$RLSWEEP_TEST_RELEASES"/*; do
    engine run docker build -q -f "$tree/$file" "$@" --build-arg "BASE=$image-libraries" -t "$image:$(version_in "$tree")" "$tree"
  done
  # Ours comes last, in case a release has the same version.
  engine run docker build -q -f "$root/$file" "$@" -t "$image:$(version_in "$root")" "$root"
} >/dev/null

build_images() {
  local archive tree
  usable || {
    echo "a cluster needs Docker with kind, kubectl and helm; or root on Debian, with cgroup v1 and micromamba" >&2
    return 1
  }
  echo "building the images"
  engine up
  engine run docker build -q -t $plain_image - <<<"FROM python:3.11-slim" >/dev/null
  for archive in "$root"/tests/fixtures/*/source.tar.xz; do
    tree=$RLSWEEP_TEST_RELEASES/$(basename "$(dirname "$archive")")
    mkdir -p "$tree" && tar -xJf "$archive" -C "$tree"
  done
  build_part operator operator/Dockerfile
  build_part trainer trainer-image/Dockerfile --build-arg TORCH=cpu
}

build_and_leave_as_found() {
  engine running || trap 'engine down' EXIT
  build_images
}

build() { locked build_and_leave_as_found; }

# One archive holds the layers that its images share only once. No trial runs on the control plane.
load() {
  local tree operators=() trainers=()
  for tree in "$root" "$RLSWEEP_TEST_RELEASES"/*; do
    operators+=("localhost/rlsweep-operator:$(version_in "$tree")")
    trainers+=("localhost/rlsweep-trainer:$(version_in "$tree")")
  done
  engine run kind load docker-image --name $name --nodes $control_plane "${operators[@]}"
  engine run kind load docker-image --name $name --nodes "${workers[0]},${workers[1]}" $plain_image "${operators[@]}" "${trainers[@]}"
}

delete() {
  # Trials write as other users, so only a node can remove their files.
  on-node find "$RLSWEEP_TEST_VOLUMES" -mindepth 1 -delete 2>/dev/null || true
  engine run kind delete cluster --name $name --quiet
}

down() {
  ! engine running || delete
  engine down
  rm -rf "$RLSWEEP_TEST_VOLUMES"
}

create_cluster() {
  local role worker
  mkdir -p "$RLSWEEP_TEST_VOLUMES/default" && chmod 777 "$RLSWEEP_TEST_VOLUMES/default"
  {
    printf 'apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\nnodes:\n'
    for role in control-plane worker worker; do
      echo "  - {role: $role, extraMounts: [{hostPath: \"$RLSWEEP_TEST_VOLUMES\", containerPath: \"$RLSWEEP_TEST_VOLUMES\"}]}"
    done
    # With one control plane, an election can only make these exit when a busy machine delays their lease.
    cat <<END
kubeadmConfigPatches:
  - |
    apiVersion: kubeadm.k8s.io/v1beta3
    kind: ClusterConfiguration
    controllerManager: {extraArgs: {leader-elect: "false"}}
    scheduler: {extraArgs: {leader-elect: "false"}}
END
  } | engine run kind create cluster --name $name --quiet --config -
  run kubectl wait --for=condition=Ready nodes --all --timeout=3m
  for worker in "${workers[@]}"; do
    run kubectl patch node "$worker" --subresource=status --type=merge -p '{"status": {"capacity": {"nvidia.com/gpu": "1"}}}'
  done
}

up() {
  locked build_images
  delete
  [[ ${1:-} != engine ]] || return 0
  echo "starting the cluster"
  create_cluster >/dev/null
  echo "loading the images"
  load 2> >(grep -Ev '^(Image: |using docker)' >&2)
  run kubectl apply -f - >/dev/null <<END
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
  install_chart
  echo "the cluster is ready; the files of the claim sweeps are in $RLSWEEP_TEST_VOLUMES/default"
}

install_chart() {
  run helm upgrade --install rlsweep "$root/charts/rlsweep" --namespace rlsweep-system \
    --values "$root/tests/kind/values.yaml" --wait --timeout 3m >/dev/null
}

reload() {
  build
  load
  install_chart
  run kubectl --namespace rlsweep-system rollout restart deployment/rlsweep
  run kubectl --namespace rlsweep-system rollout status deployment/rlsweep
}

restart-api() {
  on-node pkill -KILL -x kube-apiserver
  for _ in $(seq 180); do sleep 1 && run kubectl get --raw /readyz >/dev/null 2>&1 && return; done
  return 1
}

mkdir -p "$home"
case ${1:-} in
  up | run | down | delete | build | reload | restart-api | on-node | usable) "$@" ;;
  *) sed -n '2,14s/^# \?//p' "$0" >&2; exit 2 ;;
esac
