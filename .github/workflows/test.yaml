name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - name: Make room for the images on each node
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache/CodeQL
      - name: Allow as many inotify instances as three nodes need
        run: sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: helm/kind-action@v1
        with:
          install_only: true
          version: v0.30.0
      - uses: azure/setup-helm@v4
      - name: Install the S3 server
        run: |
          "$CONDA/bin/conda" create -qy -p "$HOME/.cache/rlsweep-tools" --override-channels -c conda-forge seaweedfs
      - name: Install the oldest Python that a user's program may have
        run: |
          "$CONDA/bin/conda" create -qy -p "$HOME/python39" --override-channels -c conda-forge python=3.9 tensorboardx
          echo "RLSWEEP_TEST_PYTHON39=$HOME/python39/bin/python" >>"$GITHUB_ENV"
      - name: Install torch's CPU build
        run: |
          python -m venv .venv
          .venv/bin/pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch==2.13.0
      - run: make test
