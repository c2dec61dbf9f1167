"""`trialrun serve`, as a process on a loopback port."""

import json
import shutil
import socket
from contextlib import contextmanager
from urllib.parse import quote, urljoin

import httpx
import jsonschema
import psutil
import pytest

from support.comparisons import as_vallys, cli, folder, serving, trials, vally_folder
from support.report_runs import Html, edit_line, errored, trial
from support.specs import wait_for
from trialrun.testing import Project

ODD = "r::model=a/b,skills=x y"
NAUGHTY = "<script>alert(1)</script>' OR 1=1 --"


@contextmanager
def client_of(project, *arguments):
    with (
        serving(project, *arguments) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60, follow_redirects=True) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    lines = trials({"add": 2, "sub": 1}, 2, model="big") + trials({"add": 0}, 2, model="small")
    run = folder(project, "all/one", [*lines, errored("sub", model="small")])
    edit_line(run, 0, lambda line: line.replace('"output": "fixed"', '"output": "cut \\ud83d"'))
    about = {"name": "e", "runId": "r", "variant": ODD[3:]}
    line = as_vallys(trial(NAUGHTY, variant=ODD[3:], experiment=about), 0.6)
    vally_folder(project, "all/2020-01-02T03-04-05-678Z", [line], threshold=0.5, variant=ODD[3:])
    with client_of(project, "all", "--allowed-host", "Evals.Example") as found:
        yield found


def get(client, path, **query):
    reply = client.get(path, params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def pick(items, *keys):
    return [tuple(item[key] for key in keys) for item in items]


def test_it_listens_on_loopback_alone(client):
    sockets = (one for child in psutil.Process().children() for one in child.net_connections())
    assert {one.laddr.ip for one in sockets if one.laddr.port == client.base_url.port} == {
        "127.0.0.1"
    }


def test_runs(client):
    found = get(client, "/api/runs")
    assert found["page"] == {"limit": 100, "hasMore": False, "total": 2}
    assert pick(found["items"], "id", "models", "stimulusCount", "outcomeCount", "passRate") == [
        ("one", ["big", "small"], 2, 7, 3 / 7),
        (ODD, ["unknown"], 1, 1, 1),
    ]
    assert get(client, f"/api/runs/{quote(ODD, safe='')}")["stimuli"] == [NAUGHTY]


def test_paging_visits_each_outcome_once(client):
    seen, page = [], {"nextCursor": "0"}
    while "nextCursor" in page:
        found = get(client, "/api/runs/one/outcomes", limit=3, cursor=page["nextCursor"])
        seen, page = seen + [item["id"] for item in found["items"]], found["page"]
    assert seen == [f"one:{n}" for n in range(7)]
    assert get(client, "/api/outcomes", limit=5000)["page"]["limit"] == 1000


@pytest.mark.parametrize(
    ("query", "total"),
    [
        ({}, 8),
        ({"runId": "one", "passed": "true"}, 3),
        ({"model": "small", "stimulus": "add"}, 2),
        ({"status": "error"}, 1),
        ({"passed": "false"}, 4),
        ({"grader": "says-fixed"}, 7),
        ({"experimentName": "e", "variant": ODD[3:]}, 1),
        ({"stimulus": NAUGHTY}, 1),
        ({"model": "' OR 1=1 --\0"}, 0),
    ],
)
def test_filters(client, query, total):
    found = get(client, "/api/outcomes", **query)
    assert len(found["items"]) == found["page"]["total"] == total


def test_one_outcome(client):
    failed = get(client, "/api/outcomes/one:3")
    wanted = {
        "stimulusName": "sub",
        "trialIndex": 1,
        "passed": False,
        "inputTokens": 90,
        "costUsd": 0.25,
    }
    assert wanted.items() <= failed.items()
    assert failed["graderResults"][0]["evidence"] == "the output lacks it"
    assert get(client, "/api/outcomes/one:6")["error"] == "it crashed"
    assert get(client, "/api/outcomes/one:0/trajectory")["output"].startswith("cut ")
    calls = get(client, "/api/outcomes/one:0/tools")
    assert pick(calls["items"], "toolName", "argsSizeBytes", "resultSizeBytes") == [("bash", 16, 7)]
    lenient = get(client, f"/api/outcomes/{quote(ODD, safe='')}:0")
    assert (lenient["passed"], lenient["allGradersPassed"]) == (True, False)


def test_a_runs_figures(client):
    cells = get(client, "/api/runs/one/matrix")["cells"]
    assert pick(cells, "row", "column", "value") == [
        ("add", "big", 1),
        ("add", "small", 0),
        ("sub", "big", 0.5),
        ("sub", "small", 0),
    ]
    assert cells[3]["flags"] == ["error"]
    metrics = [one["id"] for one in get(client, "/api/metrics")["metrics"]]
    firsts = {
        id: get(client, "/api/runs/one/matrix", metric=id)["cells"][0]["value"] for id in metrics
    }
    assert (len(firsts), firsts["sum_input_tokens"], firsts["llm_call_count"]) == (10, 180, 2)
    models = get(client, "/api/runs/one/ranking")["models"]
    assert pick(models, "model", "passRate", "totalOutputTokens") == [
        ("big", 0.75, 40),
        ("small", 0, 20),
    ]
    [grader] = get(client, "/api/runs/one/graders")["graders"]
    assert (grader["passCount"], grader["failCount"], len(grader["sampleFailureEvidence"])) == (
        3,
        3,
        3,
    )
    assert pick(get(client, "/api/runs/one/tools")["tools"], "callCount", "outcomePassRate") == [
        (6, 0.5)
    ]


def test_side_by_side(client):
    models = get(client, "/api/runs/one/compare", modelA="big", modelB="small")
    assert pick(models["stimuli"], "stimulus", "divergent") == [("add", True), ("sub", True)]
    assert (models["summary"]["agreementRate"], models["summary"]["modelAPassRate"]) == (0, 0.75)
    runs = get(client, "/api/compare", runs=f"one,{ODD}")
    statuses = {
        row["stimulus"]: [cell["status"] for cell in row["cells"].values()] for row in runs["rows"]
    }
    assert statuses == {
        NAUGHTY: ["missing", "missing", "ok"],
        "add": ["ok", "failed", "missing"],
        "sub": ["failed", "error", "missing"],
    }


def test_every_reply_fits_the_openapi_description(client):
    described = get(client, "/api/openapi.json")
    assert (described["openapi"], len(described["paths"])) == ("3.1.0", 16)
    values = {"modelA": "big", "modelB": "small", "runs": "one"}
    for path, item in described["paths"].items():
        needed = [
            one["name"]
            for one in item["get"]["parameters"]
            if one["required"] and one["in"] == "query"
        ]
        for id, status in (
            ("one:0" if "/outcomes/" in path else "one", "200"),
            ("lost", "default"),
        ):
            reply = client.get(
                path.replace("{id}", id), params={name: values[name] for name in needed}
            )
            if status == "200" or "{id}" in path:
                assert reply.status_code == (200 if status == "200" else 404), path
                schema = item["get"]["responses"][status]["content"]["application/json"]["schema"]
                jsonschema.validate(reply.json(), schema | {"components": described["components"]})


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [
        *(
            (f"/api/runs?limit={bad}", 400, "invalid_pagination")
            for bad in ("0", "-1", "1.5", "x", "²", "9" * 30)
        ),
        ("/api/outcomes?cursor=-1", 400, "invalid_pagination"),
        ("/api/outcomes?passed=maybe", 400, "invalid_params"),
        ("/api/outcomes?status=passed", 400, "invalid_params"),
        ("/api/runs/one/matrix?metric=joy", 400, "invalid_metric"),
        ("/api/runs/one/compare?modelA=big", 400, "missing_params"),
        ("/api/runs/one/compare?modelA=big&modelB=huge", 404, "not_found"),
        ("/api/compare?runs=,", 400, "missing_params"),
        ("/api/compare?runs=one,lost", 404, "not_found"),
        ("/api/outcomes/one:6/trajectory", 404, "not_found"),
        ("/api/runs/%ff%00%0a", 404, "not_found"),
        ("/api/nothing", 404, "not_found"),
    ],
)
def test_bad_requests(client, path, status, code):
    reply = client.get(path)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)


def test_it_is_read_only_and_serves_no_files(client):
    assert client.delete("/api/runs/one").status_code == client.post("/").status_code == 405
    for path in ("/results.jsonl", "/_runtime/%2e%2e/renderer.py", "/_historyx"):
        assert client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:1", "[::1]:1", "127.0.0.1", "evals.example:8")),
        *(
            (host, 403)
            for host in ("other.example", "localhost.other.example", "a@localhost", "[", "")
        ),
    ],
)
def test_the_host_header_is_checked(client, host, status):
    """Only the header changes: each request goes to our own server."""
    found = [
        client.get(path, headers={"Host": host}).status_code
        for path in ("/", "/api/runs", "/api/health")
    ]
    assert found == [status, status, 200]


def test_other_pages_may_read_it_only_with_cors(client, project):
    header, origin = "access-control-allow-origin", {"Origin": "http://localhost:1"}
    assert header not in client.get("/api/runs", headers=origin).headers
    with client_of(project, folder(project, "run", [trial()]), "--cors") as other:
        assert other.get("/api/runs", headers=origin).headers[header] == "*"


def test_the_front_page_is_the_newest_runs_report_and_every_link_works(client):
    front = client.get("/")
    assert "default-src 'none'" in front.headers["content-security-policy"]
    assert "Last run 2 Jan 2026" in Html(front.content).text
    pending, seen = [str(front.url)], {}
    while pending:
        if (url := pending.pop()) not in seen:
            reply = seen[url] = client.get(url)
            assert reply.status_code == 200, url
            if "html" in reply.headers["content-type"]:
                assert "<script>alert" not in reply.text
                pending += [
                    urljoin(str(reply.url), to).partition("#")[0]
                    for to in Html(reply.content).addresses
                ]
    texts = [
        Html(reply.content).text
        for reply in seen.values()
        if "html" in reply.headers["content-type"]
    ]
    assert any("History of 2 runs" in text for text in texts)
    assert any(NAUGHTY in text for text in texts)


def test_it_follows_runs_and_outlives_their_folders(project):
    (project.path / "all").mkdir()
    with client_of(project, "all", "--store", "kept.db") as client:
        assert "There are no runs yet" in client.get("/").text
        run = folder(project, "all/run", [trial()], unrun=[trial("sub", passed=False)])
        wait_for(lambda: get(client, "/api/runs")["items"])
        assert "1 / 2 · partial" in Html(client.get("/").content).text
        with (run / "results.jsonl").open("a") as file:
            print(json.dumps(trial("sub", passed=False)), file=file)
        wait_for(lambda: get(client, "/api/runs/run")["outcomeCount"] == 2)
        assert "partial" not in Html(client.get("/").content).text
        shutil.rmtree(run)
        assert client.get("/").status_code == 200
    with client_of(project, "--store", "kept.db") as client:
        assert "the output lacks it" in client.get("/failures").text


def test_the_projects_own_report_is_the_front_page(project):
    project.write(".trialrun.yaml", "report: compare\n")
    folder(project, "trialrun-results/run", [trial()])
    with client_of(project) as client:
        assert "There is nothing to compare" in client.get("/").text


def test_what_stops_it_from_starting(project):
    def refusal(*arguments):
        done = cli(project, "serve", *arguments)
        assert done.exit_code == 1
        return done.stderr

    assert "lost is not a folder" in refusal("lost", "--port", "0")
    assert "there is no index" in refusal("--store", "lost.db")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another --host or --port" in refusal("--port", taken.getsockname()[1])
