import json
import os
import uuid

import pytest

from command_line import RLSWEEP
from tenant import Tenant, kubectl_proxy, run


@pytest.fixture(scope="session", autouse=True)
def on_the_test_cluster():
    # Only tests/cluster.sh sets this, and it also points KUBECONFIG at its own cluster.
    if "RLSWEEP_TEST_PROVIDER" not in os.environ:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run these under tests/cluster.sh run")


@pytest.fixture(scope="session")
def proxy():
    with kubectl_proxy() as url:
        yield url


@pytest.fixture
def tenant(proxy):
    """A namespace of the test's own, at the restricted Pod Security level, with a claim named sweeps."""
    tenant = Tenant(proxy, f"t-{uuid.uuid4().hex[:8]}")
    metadata = {"name": tenant.name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    tenant.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    tenant.add_claim("sweeps")
    yield tenant
    # Released volumes would slow down the binding of every later claim.
    run("kubectl", "delete", "--wait=false", f"namespace/{tenant.name}", *tenant.volumes)


@pytest.fixture
def user(tenant, tmp_path):
    """The start of a command line, for a user who has the built-in edit role in the namespace and no more."""
    tenant.kubectl("create", "serviceaccount", "user")
    tenant.kubectl(
        "create", "rolebinding", "user", "--clusterrole=edit", f"--serviceaccount={tenant.name}:user"
    )
    config = json.loads(run("kubectl", "config", "view", "--minify", "--flatten", "-o", "json").stdout)
    config["users"][0]["user"] = {"token": tenant.kubectl("create", "token", "user").stdout.strip()}
    config["contexts"][0]["context"]["namespace"] = tenant.name
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    return [RLSWEEP, "--kubeconfig", str(tmp_path / "kubeconfig")]
