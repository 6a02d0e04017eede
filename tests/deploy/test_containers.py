"""The Kubernetes manifest and the Dockerfile, checked without a cluster or a daemon."""

import io
import json
import shutil
import socket
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager
from socketserver import BaseRequestHandler, UDPServer

import kubernetes_validate
import pytest
import yaml
from dockerfile_parse import DockerfileParser

from omni_ascend.cli.main import cli
from omni_ascend.service.preflight import check_settings
from omni_ascend.settings import load_settings
from tests.deploy.balancing import CHAT, check_config, run_haproxy, scripted_node
from tests.support.environment import REPO, free_port, run_cli

SOURCE = "https://git.example/$(HOME)/engine.git"


def deploy(*arguments):
    made = run_cli("deploy", "kubernetes", *arguments)
    assert made.returncode == 0, made.stderr
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(made.stdout)}


@pytest.fixture(scope="module")
def objects():
    flags = "--replicas 3 --dies 2 --namespace speech --storage-class fast --preset cann-310p"
    flags += " --variant Q8_0 --start-timeout 1800 --drain-timeout 300 --scheduler volcano"
    return deploy(*flags.split(), "--source", SOURCE)


def pod_of(objects):
    return objects["StatefulSet", "omni-ascend"]["spec"]["template"]["spec"]


def steps_of(objects):
    pod = pod_of(objects)
    return {step["name"]: step for step in (*pod["initContainers"], *pod["containers"])}


def config_of(objects):
    return objects["ConfigMap", "omni-ascend-balancer"]["data"]["haproxy.cfg"]


def settings_of(words):
    """Parse a command line with the real CLI."""
    program, name, *arguments = words
    assert program == "omni-ascend"
    root = cli.make_context(program, [name])
    return load_settings(cli.get_command(root, name).make_context(name, arguments, root).params)


def test_only_the_pods_with_dies_get_the_scheduler(objects):
    assert pod_of(objects)["schedulerName"] == "volcano"
    assert "schedulerName" not in str(objects["Deployment", "omni-ascend-balancer"])
    assert "schedulerName" not in pod_of(deploy())


@pytest.mark.parametrize("version", ["1.25", "1.34"])
def test_every_object_fits_the_strict_schema(objects, version):
    for entry in objects.values():
        kubernetes_validate.validate(entry, version, strict=True)
        assert entry["metadata"]["namespace"] == "speech"


def test_the_defaults_ask_for_one_910():
    objects = deploy()
    steps = steps_of(objects)
    assert steps["serve"]["resources"]["limits"] == {"huawei.com/Ascend910": 1}
    assert settings_of(steps["build"]["command"]).preset == "cann-910c"
    check_config(config_of(objects))


def test_the_hosts_trust_the_pod_network_and_the_balancer_only_the_ingress():
    objects = deploy("--pod-network", "10.244.0.0/16", "--trusted-proxy", "192.0.2.1")
    serve = settings_of(steps_of(objects)["serve"]["command"])
    assert serve.trusted_proxy == ("10.244.0.0/16", "192.0.2.1")
    assert "src 192.0.2.1/32" in config_of(objects) and "10.244" not in config_of(objects)


def test_the_steps_parse_and_share_one_volume(objects, monkeypatch):
    steps = steps_of(objects)
    assert list(steps) == ["download", "build", "serve"]
    for step in steps.values():
        home = {"name": "OMNI_ASCEND_HOME", "value": step["volumeMounts"][0]["mountPath"]}
        assert home in step["env"] and step["volumeMounts"][0]["name"] == "home"
    variables = {entry["name"]: entry.get("valueFrom") for entry in steps["serve"]["env"]}
    assert variables["OMNI_ASCEND_API_KEY"]["secretKeyRef"]["name"] == "omni-ascend"
    monkeypatch.setenv("OMNI_ASCEND_API_KEY", "from the Secret")
    download, build, serve = (settings_of(step["command"]) for step in steps.values())
    check_settings(serve, ())
    assert "10.0.0.0/8" in serve.trusted_proxy
    assert download.variant == serve.variant == "Q8_0"
    assert (build.preset, build.source) == ("cann-310p", SOURCE.replace("$", "$$"))
    for name in ("build", "serve"):
        assert steps[name]["resources"]["limits"] == {"huawei.com/Ascend310P": 2}
    probe = steps["serve"]["startupProbe"]
    assert probe["failureThreshold"] * probe["periodSeconds"] > serve.start_timeout == 1800
    assert pod_of(objects)["terminationGracePeriodSeconds"] > serve.drain_grace + 300 > 300


def test_service_links_cannot_pass_for_settings(objects):
    assert ("Service", "omni-ascend") in objects
    assert pod_of(objects)["enableServiceLinks"] is False


def test_the_balancer_knows_each_pod_by_its_node_name(objects):
    hosts = objects["StatefulSet", "omni-ascend"]
    service = objects["Service", hosts["spec"]["serviceName"]]
    assert service["spec"]["selector"] == hosts["spec"]["template"]["metadata"]["labels"]
    assert service["spec"]["publishNotReadyAddresses"]
    own_name = {"fieldRef": {"fieldPath": "metadata.name"}}
    variable = {"name": "OMNI_ASCEND_NODE_NAME", "valueFrom": own_name}
    assert variable in steps_of(objects)["serve"]["env"]
    config = config_of(objects)
    check_config(config)
    limited = [line.split() for line in config.splitlines() if line.endswith(" maxconn 2")]
    pods = [f"{hosts['metadata']['name']}-{index}" for index in range(hosts["spec"]["replicas"])]
    domain = f"{service['metadata']['name']}.speech.svc.cluster.local"
    assert [words[1:3] for words in limited] == [[p, f"{p}.{domain}:28099"] for p in pods]


@contextmanager
def cluster_dns(pods):
    """Resolves the names that start with one of `pods` to loopback."""

    class Answer(BaseRequestHandler):
        def handle(self):
            query, channel = self.request
            question = query[12 : query.index(0, 12) + 5]
            exists = question[1 : 1 + question[0]].decode() in pods
            found = exists and question[-4:-2] == b"\0\1"
            header = query[:2] + bytes([0x81, 0x80 if exists else 0x83, 0, 1, 0, found, 0, 0, 0, 0])
            record = bytes.fromhex("c00c 0001 0001 00000005 0004") + socket.inet_aton("127.0.0.1")
            channel.sendto(header + question + record * found, self.client_address)

    with UDPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_the_balancer_starts_before_the_pods_and_finds_them_later(objects):
    pods, bind = set(), f"127.0.0.1:{free_port()}"
    with scripted_node("omni-ascend-1") as node, cluster_dns(pods) as dns_port:
        config = config_of(objects).replace("0.0.0.0:28099", bind)
        config = config.replace(":28099", f":{node.server_port}")
        config = config.replace("parse-resolv-conf", f"nameserver test 127.0.0.1:{dns_port}")
        with run_haproxy(config, f"http://{bind}") as balancer:
            assert balancer.post(CHAT, {}).json()["error"]["code"] == "no_host"
            pods.add("omni-ascend-1")
            balancer.wait_for_hosts("omni-ascend-1")
            for path in (CHAT, "/v1/prompt", "/sessions/omni-ascend-1-0f/close"):
                assert balancer.post(path, {}).json() == {"node": "omni-ascend-1"}


@pytest.mark.parametrize(
    "arguments",
    [
        ("--namespace", "a\nb"),
        ("--cluster-domain", "a b"),
        ("--image", ""),
        ("--scheduler", "Volcano!"),
        ("--preset", "cpu"),
        ("--variant", "F17"),
        ("--replicas", "0"),
    ],
)
def test_wrong_values_are_refused(arguments):
    made = run_cli("deploy", "kubernetes", *arguments)
    assert (made.returncode, made.stdout) == (2, ""), made.stderr


@pytest.fixture(scope="module")
def dockerfile():
    return DockerfileParser(fileobj=io.BytesIO((REPO / "Dockerfile").read_bytes()))


def values_of(dockerfile, instruction):
    return [line["value"] for line in dockerfile.structure if line["instruction"] == instruction]


def test_the_image_starts_from_cann_and_runs_a_real_command(dockerfile):
    assert dockerfile.baseimage.startswith("ascendai/cann:")
    known = {"COMMENT", "ARG", "FROM", "RUN", "WORKDIR", "COPY", "ENV", "VOLUME", "EXPOSE"}
    assert {line["instruction"] for line in dockerfile.structure} - known == {"ENTRYPOINT", "CMD"}
    for script in values_of(dockerfile, "RUN"):
        subprocess.run(["sh", "-n", "-c", script], check=True)
    words = json.loads(*values_of(dockerfile, "ENTRYPOINT")) + json.loads(dockerfile.cmd)
    settings = settings_of(words)
    assert (settings.host, [str(settings.port)]) == ("0.0.0.0", values_of(dockerfile, "EXPOSE"))
    assert [dockerfile.envs["OMNI_ASCEND_HOME"]] == values_of(dockerfile, "VOLUME")


def test_what_the_image_copies_is_enough_to_build_the_package(dockerfile, tmp_path):
    admitted = (REPO / ".dockerignore").read_text().splitlines()
    for *sources, target in map(str.split, values_of(dockerfile, "COPY")):
        for source in sources:
            assert f"!{source}" in admitted
            copy = shutil.copytree if (REPO / source).is_dir() else shutil.copy
            copy(REPO / source, tmp_path / target)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(*(tmp_path / "dist").glob("*.whl")) as wheel:
        assert "omni_ascend/deploy/haproxy.cfg.j2" in wheel.namelist()
