"""Evals as pytest tests. Every pytest run imports this module, so it imports only pytest."""

from collections.abc import Callable
from typing import Any

import pytest

__all__: list[str] = []

_OPTIONS = {
    "executor": "NAME",
    "model": "NAMES",
    "runs": "N",
    "param": "NAME=VALUE",
    "backend": "NAME",
    "output-dir": "DIR",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("trialrun")
    group.addoption(
        "--trialrun",
        action="store_true",
        help="Run agents, which may cost money: each stimulus of each spec becomes a test, and "
        "tests that use run_agent are no longer skipped.",
    )
    for name, metavar in _OPTIONS.items():
        group.addoption(
            f"--trialrun-{name}",
            action="append" if name == "param" else "store",
            type=int if name == "runs" else str,
            metavar=metavar,
            help=f"As `trialrun eval --{name}`.",
        )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "trialrun: a stimulus, or a test that uses run_agent")
    if config.getoption("trialrun"):
        from trialrun_pytest.collecting import Collection

        config.pluginmanager.register(Collection(_options(config)))


def pytest_itemcollected(item: pytest.Item) -> None:
    if "run_agent" in getattr(item, "fixturenames", ()):
        item.add_marker("trialrun")


@pytest.fixture
def run_agent(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Callable[..., Any]:
    """Runs an agent on a prompt, and returns a `trialrun.testing.AgentRun`. Needs --trialrun."""
    if not request.config.getoption("trialrun"):
        pytest.skip("it runs an agent; pass --trialrun")
    from trialrun_pytest.agents import agent_runner

    return agent_runner(request, tmp_path_factory, _options(request.config))


def _options(config: pytest.Config) -> dict[str, Any]:
    """As arguments of `trialrun.evaluate`."""
    names = [name.replace("-", "_") for name in _OPTIONS]
    given = {name: config.getoption(f"trialrun_{name}") for name in names}
    if given["output_dir"]:  # A test may change the current folder.
        given["output_dir"] = config.invocation_params.dir / given["output_dir"]
    return {name: value for name, value in given.items() if value is not None}
