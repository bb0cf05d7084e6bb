"""A stand-in for the scheduler, the node agent and the cluster's DNS, with one node."""

import http.server
import signal
import ssl
import subprocess
import threading
import time

from container import Container
from control_plane import NAMESPACE, PODS, api
from hosts import GATEWAY
from names import name_server

NAME, LOGS_PORT, DOMAIN = "node", 10250, f"{NAMESPACE}.svc.cluster.local"


class Node:
    """`images` and `claims` map names to folders. `containers` has all that ever ran, by pod."""

    def __init__(self, folder, images):
        self.folder, self.images, self.claims, self.containers = folder, images, {}, {}
        self.resolver = folder / "resolv.conf"
        self.resolver.write_text(f"search {DOMAIN}\nnameserver {GATEWAY}\noptions ndots:5\n")
        self.failure, self.ending = None, threading.Event()

    def __enter__(self):
        self.logs, self.names = self.serve_logs(), name_server(GATEWAY)
        loops = (self.run, self.logs.serve_forever, self.names.serve_forever)
        self.threads = [threading.Thread(target=run) for run in loops]
        status = {
            "addresses": [{"type": "InternalIP", "address": GATEWAY}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": LOGS_PORT}},
        }
        api("/api/v1/nodes", "POST", {"metadata": {"name": NAME}, "status": status})
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.ending.set()
        for server in (self.logs, self.names):
            server.shutdown()
            server.server_close()
        for thread in self.threads:
            thread.join()
        for container in self.running():
            container.send(signal.SIGKILL)
            container.process.wait()

    def running(self):
        if self.failure:
            raise self.failure
        return [each for each in list(self.containers.values()) if each.process.poll() is None]

    def serve_logs(self):
        containers = self.containers

        class Logs(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(containers[self.path.split("/")[3]].log.read_bytes())

        pem = self.folder / "node.pem"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node"
        subprocess.run(
            [*make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem)
        logs = http.server.ThreadingHTTPServer((GATEWAY, LOGS_PORT), Logs)
        logs.socket = context.wrap_socket(logs.socket, server_side=True)
        return logs

    def run(self):
        try:
            while not self.ending.wait(0.3):
                pods = {pod["metadata"]["name"]: pod for pod in api(PODS)["items"]}
                for name, pod in pods.items():
                    self.tend(name, pod)
                for name, container in self.containers.items():
                    if name not in pods:
                        container.send(signal.SIGKILL)
                self.publish_names()
        except Exception as failure:
            self.failure = failure
            raise

    def tend(self, name, pod):
        grace_seconds = pod["metadata"].get("deletionGracePeriodSeconds")
        if name not in self.containers:
            if grace_seconds is not None:
                return
            if pod["spec"].get("nodeSelector"):
                unfit = {"type": "PodScheduled", "status": "False", "message": "no node matches"}
                if "conditions" not in pod["status"]:
                    api(f"{PODS}/{name}/status", "PATCH", {"status": {"conditions": [unfit]}})
                return
            binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": NAME}}
            api(f"{PODS}/{name}/binding", "POST", binding)
            self.containers[name] = Container(pod, self.folder / name, self)
        container = self.containers[name]
        # As on a real node, a change to the pod is what brings its volumes up to date at once.
        if pod["metadata"].get("annotations") != container.pod["metadata"].get("annotations"):
            container.pod = pod
            container.update_volumes()
        if grace_seconds is not None and container.term_deadline is None:
            container.term_deadline = time.monotonic() + grace_seconds
            container.send(signal.SIGTERM if grace_seconds else signal.SIGKILL)
        elif grace_seconds is not None and time.monotonic() > container.term_deadline:
            container.send(signal.SIGKILL)
        status = container.status()
        if status != container.reported:
            api(f"{PODS}/{name}/status", "PATCH", {"status": status})
            container.reported = status
            if status["phase"] != "Running":
                container.host.remove()
        if grace_seconds and status["phase"] != "Running":
            api(f"{PODS}/{name}", "DELETE", {"gracePeriodSeconds": 0})

    def publish_names(self):
        """A pod's name resolves only after it has started, and only through a headless service."""
        addresses = {}
        for service in api(f"/api/v1/namespaces/{NAMESPACE}/services")["items"]:
            spec, domain = service["spec"], service["metadata"]["name"]
            assert spec["clusterIP"] == "None" and spec["publishNotReadyAddresses"]
            addresses |= {
                f"{each.pod['spec']['hostname']}.{domain}.{DOMAIN}": each.host.address
                for each in self.running()
                if each.pod["spec"]["subdomain"] == domain
                and spec["selector"].items() <= each.pod["metadata"]["labels"].items()
            }
        self.names.addresses = addresses
