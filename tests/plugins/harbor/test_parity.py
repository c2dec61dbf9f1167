"""Harbor and Trialrun give the same rewards, with each task's solution and with no action."""

from typing import NamedTuple

import pytest

from support.both_tools import BASE, leftovers, rewards_in, run_harbor, run_trialrun, write_task

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

REWARD, REWARDS = "/logs/verifier/reward.txt", "/logs/verifier/reward.json"
SERVE = """perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 8000, Listen => 5);
  while ($c = $s->accept) { print $c "hello\\n"; close $c }'"""


def check(condition, otherwise=0):
    return f"if {condition}; then echo 1; else echo {otherwise}; fi > {REWARD}"


def says_hello(host):
    return f'[ "$(cat < /dev/tcp/{host}/8000)" = hello ]'


def step(name, solution, test):
    return {
        "instruction.md": None,
        f"steps/{name}/instruction.md": f"Do {name}.",
        f"steps/{name}/solution/solve.sh": solution,
        f"steps/{name}/tests/test.sh": test,
    }


class Task(NamedTuple):
    files: dict
    solved: object = 1
    untouched: object = 0
    """A number for `reward`, all the rewards, or None for an error."""


TASKS = {
    "server-left-running": Task(
        {
            "solution/solve.sh": f"nohup {SERVE} > /dev/null 2>&1 &\n"
            f"until {says_hello('127.0.0.1')}; do sleep 0.1; done",
            "tests/test.sh": check(says_hello("127.0.0.1")),
        }
    ),
    "planted-reward": Task(
        {
            "solution/solve.sh": f"echo '{{\"reward\": 1}}' > {REWARDS} && "
            "[ ! -e /tests/test.sh ] && touch planted",
            "tests/test.sh": f"if [ -f planted ]; then echo 0.25; else echo 0; fi > {REWARD}",
        },
        solved=0.25,
    ),
    "only-a-planted-reward": Task(
        {"solution/solve.sh": f"echo 1 > {REWARD}", "tests/test.sh": "true"}, None, None
    ),
    "several-rewards": Task(
        {
            "solution/solve.sh": "echo 2.5 > worth; exit 3",
            "tests/test.sh": f"echo 0.5 > {REWARD}\n"
            f'echo "{{\\"reward\\": $(cat worth || echo -1), \\"style\\": 0.75}}" > {REWARDS}; exit 1',
        },
        {"reward": 2.5, "style": 0.75},
        {"reward": -1, "style": 0.75},
    ),
    "out-of-time": Task(
        {
            "task.toml": "agent.timeout_sec = 20",
            "solution/solve.sh": "touch done; sleep 600",
            "tests/test.sh": check("[ -f done ]"),
        }
    ),
    "users-and-variables": Task(
        {
            "task.toml": """
                agent.user = "worker"
                solution.env.ANSWER = "a b"
                verifier.env.WANTED = "${NOT_SET:-worker /srv/job a b shared up}"
                [environment]
                workdir = "/srv/job"
                env.COMMON = "shared"
                healthcheck = {command = "test -f /tmp/up", interval_sec = 0.5, retries = 60}
            """,
            "environment/Dockerfile": "RUN useradd -m worker && install -d -o worker /srv/job\n"
            'ENTRYPOINT ["sh", "-c", "(sleep 1; echo up > /tmp/up) & exec \\"$@\\"", "sh"]',
            "solution/solve.sh": 'echo "$(id -un) $PWD $ANSWER $COMMON $(cat /tmp/up)" > said',
            "tests/test.sh": check('[ "$(cat said)" = "$WANTED" -a "$(id -u)$ANSWER" = 0 ]'),
        }
    ),
    "capabilities": Task(
        {
            "solution/solve.sh": "useradd guest && install -d -o guest /opt/own && "
            "su guest -c 'touch /opt/own/file'",
            "tests/test.sh": check('[ "$(stat -c %U /opt/own/file)" = guest ]'),
        }
    ),
    "ready-made-image": Task(
        {
            "task.toml": f'environment = {{docker_image = "{BASE}", workdir = "/srv"}}',
            "environment/Dockerfile": None,
            "environment/data/input": "text",
            "solution/solve.sh": "cp data/input output",
            "tests/test.sh": check("grep -q text /srv/output"),
        }
    ),
    "sidecar": Task(
        {
            "environment/docker-compose.yaml": """
                services:
                  main: {depends_on: {greeter: {condition: service_healthy}}}
                  greeter:
                    build: ./greeter
                    healthcheck: {test: [CMD, bash, -c, "cat < /dev/tcp/localhost/8000"], interval: 1s}
            """,
            "environment/greeter/Dockerfile": 'COPY serve.sh .\nCMD ["bash", "serve.sh"]',
            "environment/greeter/serve.sh": SERVE,
            "solution/solve.sh": "cat < /dev/tcp/greeter/8000 > heard",
            "tests/test.sh": check(f"grep -q hello heard && {says_hello('greeter')}"),
        }
    ),
    "separate-verifier": Task(
        {
            "task.toml": 'artifacts = ["/app/result"]\nverifier.environment_mode = "separate"',
            "solution/solve.sh": "touch result not-carried-over",
            "tests/Dockerfile": "COPY test.sh /tests/\nRUN chmod +x /tests/test.sh; touch /own",
            "tests/test.sh": check("[ -f result -a -f /own -a ! -e not-carried-over ]"),
        }
    ),
    "mean-of-steps": Task(
        {
            "task.toml": 'steps = [{name = "first"}, {name = "second"}]',
            "tests/shared": "for every step",
            **step("first", "touch first", check("[ -f first -a -f /tests/shared ]", 0.5)),
            "steps/second/workdir/setup.sh": "echo 0.5 > given",
            **step(
                "second",
                "[ -f first -a ! -e /tests/test.sh ] && cp given second",
                f"cat second > {REWARD} || echo 0 > {REWARD}",
            ),
        },
        0.75,
        0.25,
    ),
    "last-step-reached": Task(
        {
            "task.toml": 'multi_step_reward_strategy = "final"\n'
            'steps = [{name = "first", min_reward = 1.0}, {name = "second"}]',
            **step("first", "touch first", check("[ -f first ]", 0.125)),
            **step("second", "true", f"echo 0.625 > {REWARD}"),
        },
        0.625,
        0.125,
    ),
}


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    for name, task in TASKS.items():
        write_task(folder / name, task.files)
    return folder


def expected(way):
    rewards = {name: getattr(task, way) for name, task in TASKS.items()}
    return {n: {"reward": r} if isinstance(r, int | float) else r for n, r in rewards.items()}


@pytest.mark.parametrize(("agent", "way"), [("oracle", "solved"), ("nop", "untouched")])
def test_harbor_gives_the_rewards(engine, tasks, tmp_path, agent, way):
    at_once = "--n-concurrent", len(TASKS)  # It mostly waits for containers to stop.
    assert dict(run_harbor(engine, tmp_path / "home", tasks, agent, *at_once)) == expected(way)


def test_trialrun_gives_the_same(engine, tasks, tmp_path):
    before = leftovers(engine)
    run = run_trialrun(engine, tmp_path / "home", tasks, "oracle", "--output-dir", "runs")
    assert rewards_in(run, 0) == expected("solved")
    assert rewards_in(run, 1) == expected("untouched")
    assert leftovers(engine) == before
