"""The rendered pod's own command, environment and mounts, in a sandbox that does a container runtime's part."""

import json
import os
import re
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.deploy.secured import USER, documented_acls
from tests.deploy.tools import ROOT, attempt, background, eventually, get, render, tool, unavailable
from tests.support.deployment import Deployment
from tests.support.kafka import free_ports
from tests.support.traffic import FEATURES, Traffic

pytestmark = pytest.mark.kafka

SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache"]
INSTALL = [sys.base_prefix, sys.prefix, ROOT / "detector", ROOT / "connectors"]


def fill(volume, directory, config_map, secrets):
    directory.mkdir(exist_ok=True)
    files = config_map["data"] if "configMap" in volume else {}
    for source in volume.get("projected", {}).get("sources", []):
        secret = source["secret"]
        files |= {item["path"]: secrets[secret["name"]][item["key"]] for item in secret["items"]}
    for name, text in files.items():
        (directory / name).write_text(text)


class Pod:
    def __init__(self, manifests, secrets, name, directory):
        self.spec = manifests["StatefulSet"]["spec"]["template"]["spec"]
        (self.container,) = self.spec["containers"]
        self.address = f"127.0.0.1:{free_ports(1)[0]}"
        fields = {"metadata.name": name}
        self.env = {
            entry["name"]: entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
            for entry in self.container["env"]
        }
        (port,) = self.container["ports"]
        assert self.env["DETECTOR_HTTP_LISTEN"] == f"0.0.0.0:{port['containerPort']}"
        self.env |= {"DETECTOR_HTTP_LISTEN": self.address, "PATH": f"{sys.prefix}/bin"}

        user = self.spec["securityContext"]
        assert self.container["securityContext"]["readOnlyRootFilesystem"]
        self.sandbox = ["--unshare-user", "--uid", user["runAsUser"], "--gid", user["runAsGroup"], "--cap-drop", "ALL"]
        self.sandbox += ["--unshare-pid", "--as-pid-1", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            fill(volumes[mount["name"]], directory / mount["name"], manifests["ConfigMap"], secrets)
            self.sandbox += ["--ro-bind" if mount.get("readOnly") else "--bind", directory / mount["name"]]
            self.sandbox.append(mount["mountPath"])
        for path in [*SYSTEM, *INSTALL]:
            self.sandbox += ["--ro-bind-try", path, path]
        self.sandbox += ["--remount-ro", "/", "--chdir", "/"]

    def exec(self, *command):
        return attempt("bwrap", *self.sandbox, *command, env=self.env)

    @contextmanager
    def running(self):
        reading, writing = os.pipe()
        command = [tool("bwrap"), "--info-fd", writing, *self.sandbox, *self.container["command"]]
        with background(*command, *self.container["args"], env=self.env, pass_fds=[writing]) as self.process:
            os.close(writing)
            with os.fdopen(reading) as info:
                self.pid = json.load(info)["child-pid"]
            yield

    def probe(self, kind):
        assert self.process.poll() is None, self.process.output()
        return get(self.address + self.container[f"{kind}Probe"]["httpGet"]["path"])

    def passes(self, kind):
        return self.probe(kind)[0] == 200

    def terminate(self):
        os.kill(self.pid, signal.SIGTERM)
        return self.process.wait(self.spec["terminationGracePeriodSeconds"])


@pytest.fixture
def deployment(secured):
    if (trial := attempt("bwrap", "--unshare-user", "--ro-bind", "/", "/", "true")).returncode:
        unavailable(f"no sandbox: {trial.stderr}")
    with Deployment(secured.kafka.bootstrap_servers, [{"name": "hosts", "features": FEATURES}]) as deployment:
        secured.acls.set(documented_acls(deployment))
        yield deployment


@pytest.fixture
def pods(secured, deployment, tmp_path):
    """Two pods of the deployment guide's Strimzi example, given secrets shaped as Strimzi's are."""
    guide = (ROOT / "docs/deployment.md").read_text()
    values = yaml.safe_load(re.search(r"^### Strimzi$.*?```yaml\n(.*?)```", guide, re.MULTILINE | re.DOTALL)[1])
    kafka = values["config"]["kafka"] | {"bootstrap.servers": secured.kafka.servers["SASL"]}
    values["config"] = yaml.safe_load(deployment.config.read_text()) | {"kafka": kafka}
    read = secured.credentials.read
    secrets = {
        "events-cluster-ca-cert": {"ca.crt": read("cluster-ca.crt")},
        USER: {"ca.crt": read("clients-ca.crt"), "password": read("password")},
    }
    manifests = render(values)
    return [Pod(manifests, secrets, f"test-stream-detector-{index}", tmp_path) for index in range(2)]


def test_a_pod_s_life(secured, deployment, pods):
    pod, spare = pods
    traffic = Traffic(5)
    assert pod.exec("/usr/bin/id", "-u").stdout == "10001\n"
    for path in ("/file", "/etc/detector/file", ROOT / "detector/file", Path(sys.prefix, "file")):
        assert "Read-only file system" in pod.exec("/usr/bin/touch", path).stderr

    with pod.running():
        eventually(lambda: pod.passes("startup"))
        eventually(lambda: pod.passes("readiness"), timeout=600)  # Its compile cache starts empty.
        deployment.feed(*traffic.take(1000))
        eventually(lambda: pod.passes("liveness") and deployment.progress() == [1000])

        # What NOTES.txt suggests must not fence the worker whose environment it shares.
        check = pod.exec("detector", "check", "/etc/detector/config.yaml", "--connect")
        assert check.returncode == 0, check.stdout + check.stderr
        deployment.feed(*traffic.take(1000))
        eventually(lambda: deployment.progress() == [2000])
        assert "outcome is unknown" not in pod.process.output()

        # With one partition, one of two pods holds none.
        with spare.running():
            eventually(lambda: spare.passes("readiness"))
            assert len(deployment.broker.group_members(deployment.name)) == 2
            assert spare.terminate() == 0
            assert len(deployment.broker.group_members(deployment.name)) == 1

        with hung(secured.kafka):
            began = time.monotonic()

            def turned_during_the_outage():
                status, text = pod.probe("liveness")
                assert status == 200
                return time.monotonic() - float(re.search(r"([\d.]+) s ago", text)[1]) > began + 6

            eventually(turned_during_the_outage)

        deployment.feed(*traffic.take(1000))
        eventually(lambda: deployment.progress() == [3000])
        assert pod.terminate() == 0

    names = [member.name for member in deployment.broker.group_members(deployment.name)]
    assert not any(name.startswith(pod.env["DETECTOR_INSTANCE"]) for name in names)
    output = deployment.output()
    assert (len(output.records), output.breaks_in_seen()) == (3000, 0)


@contextmanager
def hung(kafka):
    kafka.nodes[0].process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        kafka.nodes[0].process.send_signal(signal.SIGCONT)
