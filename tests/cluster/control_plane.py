"""A real etcd, API server and controller manager, and a user who may only edit one namespace."""

import contextlib
import http.client
import json
import ssl
import subprocess

from harness import wait_for
from hosts import GATEWAY, server

PORT, NAMESPACE = 6443, "training"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
JOBS = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
TOKENS = 'root-token,root,1,"system:masters"\nuser-token,user,2\n'
CONTROLLERS = "job,garbagecollector,serviceaccount,disruption,clusterrole-aggregation,podgc"
# The API server signs its own certificate.
UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
UNVERIFIED.check_hostname, UNVERIFIED.verify_mode = False, ssl.CERT_NONE


def api(path, method="GET", body=None):
    """As the administrator. None if there is no such object."""
    kind = "merge-patch+json" if method == "PATCH" else "json"
    headers = {"Authorization": "Bearer root-token", "Content-Type": f"application/{kind}"}
    connection = http.client.HTTPSConnection("127.0.0.1", PORT, timeout=30, context=UNVERIFIED)
    with contextlib.closing(connection):
        connection.request(method, path, body and json.dumps(body), headers)
        reply = connection.getresponse()
        text = reply.read()
    if reply.status == 404:
        return None
    assert reply.status < 300, text
    return json.loads(text) if text.startswith(b"{") else text


def write_config(path, token):
    cluster = {"server": f"https://127.0.0.1:{PORT}", "insecure-skip-tls-verify": True}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    path.write_text(json.dumps(config))
    path.chmod(0o600)
    return path


def is_ready():
    with contextlib.suppress(OSError, AssertionError):
        return api("/readyz")
    return False


def make_namespace():
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api("/api/v1/namespaces", "POST", {"metadata": {"name": NAMESPACE, "labels": labels}})
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    binding = {
        "metadata": {"name": "user"},
        "roleRef": {"kind": "ClusterRole", "name": "edit"},
        "subjects": [{"kind": "User", "name": "user"}],
    }
    api(f"{rbac}/namespaces/{NAMESPACE}/rolebindings", "POST", binding)
    wait_for(lambda: api(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default"))
    wait_for(lambda: "pods/log" in json.dumps(api(f"{rbac}/clusterroles/edit")))


@contextlib.contextmanager
def control_plane(folder):
    """Gives the user's kubeconfig."""
    key, tokens = folder / "accounts.key", folder / "tokens.csv"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    tokens.write_text(TOKENS)
    api_server = [
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        f"--secure-port={PORT}",
        f"--advertise-address={GATEWAY}",
        f"--cert-dir={folder}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=198.51.100.0/24",
        "--kubelet-preferred-address-types=InternalIP",
    ]
    manager = [
        "kube-controller-manager",
        f"--kubeconfig={write_config(folder / 'root.config', 'root-token')}",
        f"--controllers={CONTROLLERS}",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    etcd = ["etcd", "--data-dir", folder / "etcd"]
    with server(etcd, folder / "etcd.log"), server(api_server, folder / "api.log"):
        wait_for(is_ready)
        with server(manager, folder / "manager.log"):
            make_namespace()
            yield write_config(folder / "user.config", "user-token")
