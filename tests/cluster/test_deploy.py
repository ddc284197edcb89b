"""The manifests are valid, and their commands and settings give a cluster with TLS and no dashboard."""

import importlib.metadata
import json
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import urlopen

import dask
import pytest

from dgxe.cli.scan import scan
from tests import toy_scan
from tests.cluster.servers import ROOT, Processes, free_port, is_listening
from tests.toy_scan import wait_until

yaml = pytest.importorskip("yaml")
jsonschema = pytest.importorskip("jsonschema")

CRDS = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds"


@pytest.fixture
def manifests():
    files = (ROOT / "deploy" / "kubernetes").glob("*.yaml")
    return {item["kind"]: item for file in files for item in yaml.safe_load_all(file.read_text())}


@pytest.fixture(scope="module")
def schemas():
    try:
        folder = importlib.metadata.distribution("dask-kubernetes").locate_file(CRDS)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("dask-kubernetes is not installed")
    kinds = ("DaskCluster", "DaskAutoscaler")
    crds = {kind: yaml.safe_load((folder / f"{kind.lower()}.yaml").read_text())["spec"] for kind in kinds}
    return {
        kind: (f"{crd['group']}/{version['name']}", strict(version["schema"]["openAPIV3Schema"]))
        for kind, crd in crds.items()
        for version in crd["versions"]
    }


def strict(schema):
    """Kubernetes would silently drop a misspelt key."""
    if "properties" in schema:
        schema["additionalProperties"] = False
    for child in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        strict(child)
    return schema


def test_manifests_match_the_operators_schema(manifests, schemas):
    for kind, (api_version, schema) in schemas.items():
        assert manifests[kind]["apiVersion"] == api_version
        jsonschema.Draft4Validator(schema["properties"]["spec"]).validate(manifests[kind]["spec"])
    worker = schemas["DaskCluster"][1]["properties"]["spec"]["properties"]["worker"]
    pod = jsonschema.Draft4Validator(worker["properties"]["spec"])
    pod.validate(manifests["Job"]["spec"]["template"]["spec"])
    assert not pod.is_valid({"containers": [{"name": "worker", "arguments": []}]})


def test_the_jobs_command_is_one_that_dgxe_takes(manifests):
    _, name, *arguments = manifests["Job"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert name == scan.name
    assert scan.make_context(name, arguments).params["scheduler"].startswith("tls://")


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_the_pods_commands_need_a_certificate_and_serve_no_dashboard(manifests, tmp_path):
    subprocess.run(
        [ROOT / "deploy" / "make-certificates.sh", tmp_path / "tls"], check=True, capture_output=True
    )
    settings = {
        name: value.replace("/tls/", f"{tmp_path}/tls/", 1)
        for name, value in manifests["ConfigMap"]["data"].items()
    }
    port, http_port = free_port(), free_port()
    address = f"tls://127.0.0.1:{port}"

    def on_loopback(role):
        words = " ".join(manifests["DaskCluster"]["spec"][role]["spec"]["containers"][0]["args"])
        words = words.replace("8786", str(port)).replace(":8787", f"127.0.0.1:{http_port}")
        return [sys.executable, "-m", *words.split(), "--host=127.0.0.1"]

    with Processes(tmp_path) as pods:
        pods.start(on_loopback("scheduler"), **settings)
        pods.start([*on_loopback("worker"), "--no-nanny"], DASK_SCHEDULER_ADDRESS=address, **settings)
        wait_until(lambda: is_listening(port) and is_listening(http_port))
        client = {
            name[5:].lower().replace("__", "."): value
            for name, value in settings.items()
            if "__TLS__" in name
        }
        with dask.config.set(client):
            assert toy_scan.scan(scheduler=address).identical(toy_scan.scan())
        anonymous = ssl.create_default_context(cafile=tmp_path / "tls" / "ca.crt")
        anonymous.check_hostname = False
        with (
            anonymous.wrap_socket(socket.create_connection(("127.0.0.1", port), 30)) as connection,
            suppress(ssl.SSLError, ConnectionError),
        ):
            assert connection.recv(1) == b""  # a client with a certificate is greeted
        assert "workers" in json.load(urlopen(f"http://127.0.0.1:{http_port}/api/v1/adaptive_target"))
        for page in ("status", "info/main/workers.html", "proxy/1/x/"):
            with pytest.raises(HTTPError, match="404"):
                urlopen(f"http://127.0.0.1:{http_port}/{page}")
