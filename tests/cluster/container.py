"""A pod's one container, as a process in namespaces of its own.

Its image is this machine's /usr, with an installation of Oarlock as /usr/local.
"""

import base64
import contextlib
import http.client
import json
import os
import re
import subprocess
from pathlib import Path

from control_plane import NAMESPACE, api
from hosts import Host

SYSTEM = [
    *("--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev", "--dir", "/etc"),
    *("--ro-bind", "/etc/ld.so.cache", "/etc/ld.so.cache"),
    *(
        word
        for name in ("bin", "lib", "lib64")
        for word in ("--symlink", f"usr/{name}", f"/{name}")
    ),
]


def expand(text, variables):
    """As Kubernetes does: $(NAME) is a variable if there is one, and $$ is $."""
    return re.sub(
        r"\$\$|\$\((\w+)\)",
        lambda found: variables.get(found[1], found[0]) if found[1] else "$",
        text,
    )


def write_whole(path, content):
    if not path.exists() or path.read_bytes() != content:
        aside = path.with_name(".aside")
        aside.write_bytes(content)
        aside.replace(path)


class Container:
    def __init__(self, pod, folder, node):
        self.pod, self.folder, self.node = pod, folder, node
        (self.spec,) = pod["spec"]["containers"]
        self.host, self.log, self.last_words = Host(), folder / "log", folder / "last-words"
        self.term_deadline, self.reported = None, None
        folder.mkdir()
        self.last_words.touch()
        self.last_words.chmod(0o666)
        self.update_volumes()
        self.start()

    def variables(self):
        metadata, variables = self.pod["metadata"], {"PATH": "/usr/local/bin:/usr/bin"}
        fields = {"status.podIP": self.host.address} | {
            f"metadata.{kind}['{key}']": value
            for kind in ("labels", "annotations")
            for key, value in metadata.get(kind, {}).items()
        }
        assert not self.spec.get("envFrom")
        for entry in self.spec["env"]:
            source = entry.get("valueFrom", {})
            if secret := source.get("secretKeyRef"):
                found = api(f"/api/v1/namespaces/{NAMESPACE}/secrets/{secret['name']}")
                value = base64.b64decode(found["data"][secret["key"]]).decode()
            elif "fieldRef" in source:
                value = fields[source["fieldRef"]["fieldPath"]]
            else:
                value = expand(entry["value"], variables)
            variables[entry["name"]] = value
        return variables

    def source(self, volume):
        if "persistentVolumeClaim" in volume:
            return self.node.claims[volume["persistentVolumeClaim"]["claimName"]]
        folder = self.folder / volume["name"]
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777 if "emptyDir" in volume else 0o755)
        return folder

    def update_volumes(self):
        objects = f"/api/v1/namespaces/{NAMESPACE}"
        for volume in self.pod["spec"]["volumes"]:
            if "configMap" in volume:
                found, decode = (
                    api(f"{objects}/configmaps/{volume['configMap']['name']}"),
                    str.encode,
                )
            elif "secret" in volume:
                found = api(f"{objects}/secrets/{volume['secret']['secretName']}")
                decode = base64.b64decode
            else:
                continue
            for name, content in found["data"].items() if found else ():
                write_whole(self.source(volume) / name, decode(content))

    def mounts(self):
        volumes = {volume["name"]: volume for volume in self.pod["spec"]["volumes"]}
        for mount in sorted(self.spec["volumeMounts"], key=lambda mount: mount["mountPath"]):
            for parent in reversed(Path(mount["mountPath"]).parents):
                yield from ("--dir", parent)
            kind = "--ro-bind" if mount.get("readOnly") else "--bind"
            yield from (kind, self.source(volumes[mount["name"]]), mount["mountPath"])

    def start(self):
        spec, variables = self.pod["spec"], self.variables()
        user = spec["securityContext"]
        reader, writer = os.pipe()
        command = [
            *self.host.inside,
            *("bwrap", "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts"),
            *("--hostname", spec.get("hostname", "pod"), "--info-fd", writer, *SYSTEM),
            *("--ro-bind", self.node.images[self.spec["image"]], "/usr/local"),
            *("--ro-bind", self.node.resolver, "/etc/resolv.conf"),
            *("--bind", self.last_words, self.spec["terminationMessagePath"]),
            *self.mounts(),
            *(
                ["--remount-ro", "/"]
                if self.spec["securityContext"]["readOnlyRootFilesystem"]
                else []
            ),
            *("--chdir", "/", "--clearenv"),
            *(word for entry in variables.items() for word in ("--setenv", *entry)),
            *(
                "setpriv",
                "--reuid",
                user["runAsUser"],
                "--regid",
                user["runAsGroup"],
                "--clear-groups",
            ),
            *(expand(word, variables) for word in self.spec["command"] + self.spec["args"]),
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, pass_fds=[writer]
            )
        os.close(writer)
        with os.fdopen(reader) as info:
            self.pid = json.load(info)["child-pid"]

    def send(self, number):
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def get(self, path, port="metrics"):
        """The page, or None."""
        ports = {each["name"]: each["containerPort"] for each in self.spec["ports"]}
        connection = http.client.HTTPConnection(self.host.address, ports[port], timeout=2)
        with (
            contextlib.closing(connection),
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.read().decode() if reply.status == 200 else None
        return None

    def passes(self, probe):
        if probe not in self.spec:
            return True
        request = self.spec[probe]["httpGet"]
        return self.get(request["path"], request["port"]) is not None

    def status(self):
        code = self.process.poll()
        if code is None:
            phase, state, ready = "Running", {"running": {}}, self.passes("readinessProbe")
        else:
            words = self.last_words.read_text()[:4096] or self.log.read_text()[-2048:] * (code != 0)
            phase, ready = "Failed" if code else "Succeeded", False
            state = {"running": None, "terminated": {"exitCode": code, "message": words}}
        own = {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "restartCount": 0,
        }
        return {
            "phase": phase,
            "podIP": self.host.address,
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [own | {"state": state, "ready": ready}],
        }
