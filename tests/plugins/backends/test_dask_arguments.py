"""Mistakes in the dask backend's arguments, which are refused before any cluster is reached."""

import pytest

from support.specs import run, spec
from trialrun_core import TrialrunError

TLS = "address=tls://127.0.0.1:1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["address="], "address: expected the scheduler's tcp://HOST:PORT"),
        (["address=http://127.0.0.1:8787/status"], "address: expected"),
        (["address=127.0.0.1:99999"], "address: expected"),
        (["adress=127.0.0.1:1"], 'did you mean "address"'),
        (["address=127.0.0.1:1", "local-workers=2"], "drop it, or drop address"),
        (["local-workers=0"], "local-workers: must be greater than or equal to 1"),
        (["timeout=30"], "timeout: "),
        (["address=tcp://127.0.0.1:1", "tls-cert=a"], "need address=tls://"),
        ([TLS, "tls-cert=a"], "needs both tls-ca-file and tls-cert"),
        ([TLS, "tls-cert=a", "tls-ca-file=eval.yaml"], "there is no TLS file"),
        ([TLS, "tls-cert=eval.yaml", "tls-ca-file=eval.yaml"], "no PEM certificates"),
        (["env=NOT_SET_ANYWHERE=value"], "export NOT_SET_ANYWHERE$"),
        (["upload=missing"], "missing, which does not exist"),
        (["worker-backend=dask"], 'its workers cannot use "dask"'),
        (["worker-args=task-network=none"], 'backend "local" takes no arguments'),
        (["worker-backend=bubblewrap", "worker-args=network=none"], 'no argument "network"'),
    ],
)
def test_a_bad_argument_is_named(project, arguments, message):
    with pytest.raises(TrialrunError, match=message):
        run(project, spec(), backend="dask", backend_args=arguments)
    assert not (project.path / "trialrun-results").exists()
