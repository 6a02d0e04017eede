"""Kubernetes objects: a StatefulSet of hosts, and HAProxy in front of them."""

import hashlib
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import yaml

from omni_ascend.deploy import haproxy
from omni_ascend.deploy.arguments import flags_for, seconds_to_start, seconds_to_stop
from omni_ascend.deploy.nodes import Address, Node
from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings, specs
from omni_ascend.settings.schema import DEFAULT_PORT
from omni_ascend.support.proxies import TrustedProxies

Object = dict[str, Any]

NAME = "omni-ascend"
SECRET_KEY = "api-key"
_HOSTS, _BALANCER = f"{NAME}-hosts", f"{NAME}-balancer"
_HOME = "/data"
_RESOURCES = {
    "cann-910c": "huawei.com/Ascend910",
    "cann-910b": "huawei.com/Ascend910",
    "cann-310p": "huawei.com/Ascend310P",
}
_PROBE_SECONDS = 5
_PRIVATE_NETWORKS = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_IMAGE = r"[A-Za-z0-9][A-Za-z0-9_./:@-]*"
_SHAPES = {
    "image": (_IMAGE, "an image's name, such as team/omni-ascend:1"),
    "haproxy_image": (_IMAGE, "an image's name, such as haproxy:2.8"),
    "namespace": (_LABEL, "lower-case letters, digits and dashes"),
    "cluster_domain": (_DOMAIN, "a DNS name, such as cluster.local"),
    "storage_class": (_DOMAIN, "lower-case letters, digits, dashes and dots"),
    "scheduler": (_DOMAIN, "a scheduler's name, such as volcano"),
}


@dataclass(frozen=True)
class Cluster:
    image: str
    haproxy_image: str
    namespace: str
    cluster_domain: str
    storage_class: str | None
    scheduler: str | None
    pods: int
    dies: int
    pod_network: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        TrustedProxies(self.pod_network, "--pod-network")
        for name, (pattern, wanted) in _SHAPES.items():
            value = getattr(self, name)
            if value is not None and not re.fullmatch(pattern, value):
                raise UsageError(
                    phrase("--{name} is {value!r}.", name=name.replace("_", "-"), value=value),
                    phrase("Use {wanted}.", wanted=wanted),
                )


def manifest(cluster: Cluster, settings: Settings) -> str:
    if settings.preset not in _RESOURCES:
        raise UsageError(
            phrase(
                "The pods need an Ascend chip, and the preset is {preset}.", preset=settings.preset
            ),
            phrase("Give --preset one of {resources}.", resources=", ".join(_RESOURCES)),
        )
    config = _balancer_config(cluster, settings)
    # A draining pod must keep its name, so that close calls still reach it.
    headless = {"clusterIP": "None", "publishNotReadyAddresses": True}
    objects = [
        ("v1", "Service", _HOSTS, {"spec": _service("host") | headless}),
        ("apps/v1", "StatefulSet", NAME, {"spec": _hosts(cluster, settings)}),
        ("v1", "ConfigMap", _BALANCER, {"data": {"haproxy.cfg": config}}),
        ("apps/v1", "Deployment", _BALANCER, {"spec": _balancer(cluster, settings, config)}),
        ("v1", "Service", NAME, {"spec": _service("balancer")}),
    ]
    place = {"namespace": cluster.namespace}
    documents = [
        {"apiVersion": version, "kind": kind, "metadata": {"name": name} | place} | body
        for version, kind, name, body in objects
    ]
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False)


def _labels(component: str) -> Object:
    return {"app.kubernetes.io/name": NAME, "app.kubernetes.io/component": component}


def _service(component: str) -> Object:
    return {"selector": _labels(component), "ports": [{"name": "http", "port": DEFAULT_PORT}]}


def _hosts(cluster: Cluster, settings: Settings) -> Object:
    claim: Object = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "50Gi"}},
    }
    if cluster.storage_class:
        claim["storageClassName"] = cluster.storage_class
    pod = {
        # The links of a Service with our name would set OMNI_ASCEND_PORT to tcp://...
        "enableServiceLinks": False,
        "automountServiceAccountToken": False,
        # Gives the pod a process 1 that reaps orphans, and lets signals end the init steps.
        "shareProcessNamespace": True,
        "terminationGracePeriodSeconds": seconds_to_stop(settings),
        "initContainers": [_download(cluster, settings), _build(cluster, settings)],
        "containers": [_serve(cluster, settings)],
    }
    if cluster.scheduler:
        pod["schedulerName"] = cluster.scheduler
    return {
        "serviceName": _HOSTS,
        "replicas": cluster.pods,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": _labels("host")},
        "template": {"metadata": {"labels": _labels("host")}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "home"}, "spec": claim}],
    }


def _step(cluster: Cluster, command: str, flags: list[str], *variables: Object) -> Object:
    return {
        "name": command,
        "image": cluster.image,
        # Kubernetes would expand $(NAME).
        "command": [NAME, command, *(word.replace("$", "$$") for word in flags)],
        "env": [{"name": "OMNI_ASCEND_HOME", "value": _HOME}, *variables],
        "volumeMounts": [{"name": "home", "mountPath": _HOME}],
    }


def _resources(cluster: Cluster, settings: Settings) -> Object:
    dies = {_RESOURCES[settings.preset]: cluster.dies}
    share = {"cpu": str(4 * cluster.dies), "memory": f"{8 * cluster.dies}Gi"}
    return {"resources": {"requests": share | dies, "limits": dies}}


def _download(cluster: Cluster, settings: Settings) -> Object:
    flags = flags_for(settings, ["variant", "hub", "endpoint"])
    # How Ascend Docker Runtime is told that a container needs no device.
    return _step(cluster, "download", flags, {"name": "ASCEND_VISIBLE_DEVICES", "value": "void"})


def _build(cluster: Cluster, settings: Settings) -> Object:
    """It links and tries the engine against the driver, which is mounted only with a device."""
    flags = flags_for(settings, ["preset", "source", "ref", "mirror"])
    return _step(cluster, "build", flags) | _resources(cluster, settings)


def _serve(cluster: Cluster, settings: Settings) -> Object:
    flags = ["--host", "0.0.0.0", "--port", str(DEFAULT_PORT), "--devices", "all"]
    flags += flags_for(
        settings, ["variant", "context", "start_timeout", "drain_grace", "drain_timeout"]
    )
    proxies = (*(cluster.pod_network or _PRIVATE_NETWORKS), *settings.trusted_proxy)
    flags += flags_for(replace(settings, trusted_proxy=proxies), ["trusted_proxy"])
    sources = {
        "node_name": {"fieldRef": {"fieldPath": "metadata.name"}},
        "api_key": {"secretKeyRef": {"name": NAME, "key": SECRET_KEY}},
    }
    variables = [{"name": specs()[name].variable, "valueFrom": sources[name]} for name in sources]
    health = {"httpGet": {"path": "/health", "port": "http"}}
    pace = {"periodSeconds": _PROBE_SECONDS, "timeoutSeconds": _PROBE_SECONDS}
    probes_while_loading = math.ceil(seconds_to_start(settings) / _PROBE_SECONDS)
    return {
        **_step(cluster, "serve", flags, *variables),
        **_resources(cluster, settings),
        "ports": [{"name": "http", "containerPort": DEFAULT_PORT}],
        "startupProbe": health | pace | {"failureThreshold": probes_while_loading},
        "readinessProbe": health | pace,
        # /health also fails while serve restarts an engine, which is no reason to kill it.
        "livenessProbe": {"tcpSocket": {"port": "http"}} | pace,
    }


def _balancer_config(cluster: Cluster, settings: Settings) -> str:
    domain = f"{_HOSTS}.{cluster.namespace}.svc.{cluster.cluster_domain}"
    pods = [f"{NAME}-{index}" for index in range(cluster.pods)]
    nodes = [Node(pod, Address(f"{pod}.{domain}", DEFAULT_PORT), cluster.dies) for pod in pods]
    return haproxy.config(nodes, Address("0.0.0.0", DEFAULT_PORT), settings, follow_dns=True)


def _balancer(cluster: Cluster, settings: Settings, config: str) -> Object:
    container = {
        "name": "haproxy",
        "image": cluster.haproxy_image,
        "ports": [{"name": "http", "containerPort": DEFAULT_PORT}],
        "readinessProbe": {"tcpSocket": {"port": "http"}},
        "volumeMounts": [{"name": "config", "mountPath": "/usr/local/etc/haproxy"}],
    }
    pod = {
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": seconds_to_stop(settings),
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": _BALANCER}}],
    }
    # HAProxy reads its config once, so a new one must replace the pod.
    annotations = {f"{NAME}/config-sha256": hashlib.sha256(config.encode()).hexdigest()}
    metadata = {"labels": _labels("balancer"), "annotations": annotations}
    return {
        "replicas": 1,  # a second would be a second queue
        "selector": {"matchLabels": _labels("balancer")},
        "template": {"metadata": metadata, "spec": pod},
    }


class _Dumper(yaml.SafeDumper):
    """YAML for people to edit: no aliases, and text of several lines as a block."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        if tag.endswith(":str") and re.fullmatch(r"[yYnN]|[-+.0-9][0-9a-fA-F_.oxX+-]*", value):
            style = "'"  # Kubernetes reads more words as numbers and booleans than PyYAML does
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
