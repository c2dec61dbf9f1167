"""A loopback stand-in for GitHub's API, and a runner of action.yml's steps."""

import io
import json
import os
import re
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN, REPOSITORY = "made-up-token-5d1c", "owner/repo"
BOT = {"login": "github-actions[bot]", "type": "Bot"}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(size)) if size else None
        route = f"{self.command} {url.path.removeprefix(f'/repos/{REPOSITORY}')}"
        token = self.headers.get("Authorization")
        status, content = self.server.route(route, dict(parse_qsl(url.query)), body, token)
        self.send_response(status)
        if status == 302:
            self.send_header("Location", content)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass


class GitHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.artifacts, self.zips, self.comments = [], {}, []
        self.permissions, self.user = {"actions", "pull-requests"}, None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add_artifact(self, name, files, *, branch="main", fork=False, expired=False):
        number, zipped = len(self.artifacts) + 1, io.BytesIO()
        with zipfile.ZipFile(zipped, "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
        self.zips[number] = zipped.getvalue()
        run = {"repository_id": 1, "head_repository_id": 1 + fork, "head_branch": branch}
        created = f"2026-01-01T00:{number // 60:02}:{number % 60:02}Z"
        about = {"id": number, "name": name, "expired": expired, "created_at": created}
        self.artifacts.insert(0, about | {"workflow_run": run})

    def add_comment(self, body, user):
        self.comments.append({"id": len(self.comments) + 1, "body": body, "user": user})
        return self.comments[-1]

    def route(self, route, query, body, token):
        def page(items):
            size = min(int(query.get("per_page", 30)), 100)
            return items[(int(query.get("page", 1)) - 1) * size :][:size]

        if found := re.fullmatch(r"GET /storage/(\d+)", route):
            return (400, "storage takes no token") if token else (200, self.zips[int(found[1])])
        if token != f"Bearer {TOKEN}":
            return 401, {}
        needs = "actions" if "/actions/" in route else body and "pull-requests"
        if needs and needs not in self.permissions:
            return 403, {}
        if body and len(body["body"]) > 65_536:
            return 422, {}
        if route == "GET /user":
            return (200, self.user) if self.user else (403, {})
        if route == "GET /actions/artifacts":
            return 200, {
                "artifacts": page([a for a in self.artifacts if a["name"] == query["name"]])
            }
        if found := re.fullmatch(r"GET /actions/artifacts/(\d+)/zip", route):
            return 302, f"{self.url}/storage/{found[1]}"
        if route == "GET /issues/7/comments":
            return 200, page(self.comments)
        if route == "POST /issues/7/comments":
            return 201, self.add_comment(body["body"], self.user or BOT)
        if found := re.fullmatch(r"PATCH /issues/comments/(\d+)", route):
            self.comments[int(found[1]) - 1] |= body
            return 200, {}
        return 404, {}


class Job(NamedTuple):
    passed: bool
    log: str
    summary: str
    outputs: dict


def run_action(github, project, temp, *, pull_request, **given):
    """Each `run` goes to bash as it is written. The two actions that it uses are played here."""
    temp.mkdir()
    event = {"pull_request": {"number": 7}} if pull_request else {}
    (temp / "event.json").write_text(json.dumps(event))
    files = {"GITHUB_OUTPUT": temp / "output", "GITHUB_STEP_SUMMARY": temp / "summary"}
    for file in files.values():
        file.touch()
    env = os.environ | {name: str(path) for name, path in files.items()}
    env |= {
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_API_URL": github.url,
        "GITHUB_SERVER_URL": github.url,
        "GITHUB_EVENT_PATH": str(temp / "event.json"),
        "GITHUB_REF": "refs/pull/7/merge" if pull_request else "refs/heads/main",
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_RUN_ID": "42",
        "RUNNER_TEMP": str(temp),
    }
    inputs = {name: one["default"] for name, one in ACTION["inputs"].items()}
    inputs |= {"baseline-branch": "main", "token": TOKEN}
    inputs |= {"program": str(Path(sys.executable).with_name("trialrun")), **given}
    known = {f"inputs.{name}": value for name, value in inputs.items()}
    known["steps.python.outputs.python-path"] = sys.executable

    def filled(text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: known[found[1]], text)

    passed, log, outputs = True, "", {}
    for step in ACTION["runs"]["steps"]:
        if "run" in step and (passed or "if" in step):
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", filled(step["run"])],
                cwd=project.path / filled(step.get("working-directory", ".")),
                env=env | {name: filled(value) for name, value in step["env"].items()},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            passed, log = passed and not done.returncode, log + done.stdout
            lines = files["GITHUB_OUTPUT"].read_text().splitlines()
            outputs = dict(line.split("=", 1) for line in lines)
            known |= {f"steps.run.outputs.{name}": value for name, value in outputs.items()}
        elif "upload-artifact" in step.get("uses", "") and "archive" in outputs:
            path = Path(filled(step["with"]["path"]))
            branch = "topic" if pull_request else "main"
            name = filled(step["with"]["name"])
            github.add_artifact(name, {path.name: path.read_bytes()}, branch=branch)
    assert "Traceback" not in log, log
    return Job(passed, log, files["GITHUB_STEP_SUMMARY"].read_text(), outputs)
