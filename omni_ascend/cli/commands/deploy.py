"""`deploy`: print the files with which other systems run `serve`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.commands import serve
from omni_ascend.cli.options import setting_options
from omni_ascend.cli.output import note, warn
from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason
from omni_ascend.settings import load_settings, specs
from omni_ascend.version import VERSION

if TYPE_CHECKING:
    from omni_ascend.deploy.nodes import Address, Node

_ANSWER_SECONDS = 10
# What decides the toolkit, the dies and the libraries in this shell must do so in the service.
_INHERITED = (
    "ASCEND_TOOLKIT_HOME",
    "ASCEND_HOME_PATH",
    "ASCEND_RT_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
)
# Long enough for the balancer's health check to see a drain before anyone is turned away.
_POD_DRAIN_GRACE = 3


@click.group("deploy")
def command() -> None:
    """Print a file for systemd, HAProxy or Kubernetes."""


@command.command(params=[p for p in serve.command.params if p.name not in ("detach", "debug")])
@click.option("--user", "for_user", is_flag=True, help="A unit for `systemctl --user`.")
def systemd(for_user: bool, simulate: bool, engine_flags: tuple[str, ...], **flags: Any) -> None:
    """Print a unit that runs `serve` with these settings and this home folder.

    A key is kept out of the unit: it is written to serve.env in the home folder.
    """
    from omni_ascend.deploy.arguments import flags_for
    from omni_ascend.deploy.systemd import key_file_text, unit
    from omni_ascend.service.preflight import check_settings
    from omni_ascend.support.files import write_text

    settings = load_settings(flags)
    check_settings(settings, engine_flags)
    # The service reads config.toml for itself.
    given = {
        name: spec.variable
        for name, spec in specs().items()
        if name in flags and (flags[name] not in (None, ()) or os.environ.get(spec.variable))
    }
    key_file = settings.home / "serve.env" if given.pop("api_key", None) else None
    words = [sys.executable, "-P", "-m", "omni_ascend", "serve"]
    if simulate:
        words.append("--simulate")
    words += flags_for(settings, given)
    if engine_flags:
        words += ["--", *engine_flags]
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # No flag turns a switch off.
    environment |= {given[name]: "false" for name in given if getattr(settings, name) is False}
    text = unit(settings, words, environment, key_file=key_file, for_user=for_user)
    if key_file and settings.api_key:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_text(key_file, key_file_text(settings.api_key), private=True)
        note(
            phrase(
                "The unit reads the key from {key_file}, which only you can read.",
                key_file=key_file,
            )
        )
    click.echo(text, nl=False)


@command.command()
@click.option(
    "--node", "urls", metavar="URL", multiple=True, required=True, help="A running serve; repeat."
)
@click.option(
    "--bind",
    metavar="HOST:PORT",
    default="127.0.0.1:28100",
    show_default=True,
    help="Where HAProxy listens.",
)
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Authority (PEM) of https nodes [default: the system's].",
)
@setting_options("api_key", "max_queue", "max_wait", "trusted_proxy")
def haproxy(urls: tuple[str, ...], bind: str, ca_file: Path | None, **flags: Any) -> None:
    """Print a config that puts these hosts behind one queue.

    Each is asked for its name and its number of engines.
    """
    from omni_ascend.deploy.haproxy import config
    from omni_ascend.deploy.nodes import bind_address, node_address
    from omni_ascend.support.addresses import is_loopback

    settings = load_settings(flags)
    listener, addresses = bind_address(bind), [node_address(url) for url in urls]
    nodes = [_ask(address, settings.api_key, ca_file) for address in addresses]
    text = config(nodes, listener, settings, ca_file=ca_file and ca_file.absolute())
    if not settings.api_key and not is_loopback(listener.host):
        warn(
            phrase(
                "The hosts have no key, so anyone who reaches {listener} can use the model.",
                listener=listener,
            )
        )
    click.echo(text, nl=False)


def _ask(address: "Address", key: str | None, ca_file: Path | None) -> "Node":
    from omni_ascend.client.transports.server import Server
    from omni_ascend.deploy.nodes import node_from_status

    server = Server(address.url, key, _ANSWER_SECONDS)
    try:
        status = server.call("/status", verify=str(ca_file) if ca_file else True)
    except OmniError as error:
        fix = "Each --node must be a running `omni-ascend serve`, not a bare engine."
        if error.reason == Reason.INVALID_API_KEY:
            fix = "Give the hosts' key with --api-key."
        raise OmniError(
            phrase("Cannot read the status of {url}. {cause}", url=address.url, cause=error.cause),
            fix,
        ) from error
    return node_from_status(address, status)


@command.command(context_settings={"show_default": True})
@click.option("--image", default=f"omni-ascend:{VERSION}", help="Built from the Dockerfile.")
@click.option("--haproxy-image", default="haproxy:2.8", help="The official image, or a copy.")
@click.option("--replicas", "pods", type=click.IntRange(1, 1000), default=2, help="Pods.")
@click.option("--dies", type=click.IntRange(1, 16), default=1, help="Dies, and engines, per pod.")
@click.option("--namespace", default="default", help="Namespace of every object.")
@click.option("--cluster-domain", default="cluster.local", help="The cluster's DNS domain.")
@click.option("--storage-class", help="Of each pod's volume [default: the cluster's].")
@click.option("--scheduler", help="Of the pods with dies, such as volcano [default: Kubernetes'].")
@click.option(
    "--pod-network",
    metavar="CIDR",
    multiple=True,
    help="Where HAProxy's pod may be, for the hosts to trust it [default: private networks].",
)
@setting_options("preset", "variant", "hub", "endpoint", "source", "ref", "mirror", "context")
@setting_options("start_timeout", "drain_timeout", "max_queue", "max_wait", "trusted_proxy")
def kubernetes(**flags: Any) -> None:
    """Print a StatefulSet of hosts with HAProxy in front.

    The cluster cannot be asked for its chip, so --preset auto means cann-910c.
    """
    from dataclasses import fields, replace

    from omni_ascend.deploy.kubernetes import NAME, SECRET_KEY, Cluster, manifest
    from omni_ascend.models.lockfile import load_lock

    cluster = Cluster(**{field.name: flags.pop(field.name) for field in fields(Cluster)})
    settings = load_settings(flags)
    load_lock(None).select(settings.variant, speech=True)  # refuses an unknown variant
    preset = "cann-910c" if settings.preset == "auto" else settings.preset
    grace = max(settings.drain_grace, _POD_DRAIN_GRACE)
    click.echo(manifest(cluster, replace(settings, preset=preset, drain_grace=grace)), nl=False)
    note(
        phrase(
            "The pods build for {preset}, and wait for their key:\n  kubectl create secret "
            "generic {name} --namespace {namespace} --from-file={secret_key}=FILE",
            preset=preset,
            name=NAME,
            namespace=cluster.namespace,
            secret_key=SECRET_KEY,
        )
    )
