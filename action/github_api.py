"""The few calls that the action makes to GitHub. It runs before anything is installed."""

import json
import os
import shutil
from collections.abc import Iterator
from itertools import count
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

_PAGE = 100
_SECONDS = 120


class GitHub:
    def __init__(self, token: str) -> None:
        self._token, self._root = token, os.environ["GITHUB_API_URL"]
        self._repository = f"/repos/{os.environ['GITHUB_REPOSITORY']}"

    def _open(self, path: str, method: str = "GET", body: object = None) -> Any:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = Request(self._root + path, data, headers, method=method)
        # An artifact is served from another host, which must not get the token.
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        return urlopen(request, timeout=_SECONDS)

    def _call(self, path: str, method: str = "GET", body: object = None) -> Any:
        with self._open(path, method, body) as response:
            return json.load(response)

    def _pages(self, path: str, key: str | None = None, **query: str) -> Iterator[list[Any]]:
        for page in count(1):
            wanted = urlencode({**query, "per_page": _PAGE, "page": page})
            answer = self._call(f"{self._repository}{path}?{wanted}")
            yield (items := answer[key] if key else answer)
            if len(items) < _PAGE:
                return

    def newest_artifact(self, name: str, branch: str) -> int | None:
        """Only from this repository's own branch, since a fork can have one of the same name."""
        for page in self._pages("/actions/artifacts", "artifacts", name=name):
            ours = [
                one
                for one in page
                if not one["expired"]
                and (run := one.get("workflow_run"))
                and run["head_branch"] == branch
                and run["head_repository_id"] == run["repository_id"]
            ]
            if ours:
                return int(max(ours, key=lambda one: one["created_at"])["id"])
        return None

    def download(self, artifact: int, file: IO[bytes]) -> None:
        with self._open(f"{self._repository}/actions/artifacts/{artifact}/zip") as response:
            shutil.copyfileobj(response, file)

    def put_comment(self, pull_request: int, marker: str, text: str) -> None:
        """Replaces our own earlier comment with this marker. Anyone could copy the marker."""
        path, body, me = f"/issues/{pull_request}/comments", f"{marker}\n{text}", self._login()
        for comment in (one for page in self._pages(path) for one in page):
            user = comment.get("user") or {}
            mine = user.get("login") == me if me else user.get("type") == "Bot"
            if mine and (comment.get("body") or "").startswith(marker):
                own = f"{self._repository}/issues/comments/{comment['id']}"
                self._call(own, "PATCH", {"body": body})
                return
        self._call(self._repository + path, "POST", {"body": body})

    def _login(self) -> str | None:
        """None for a workflow's or an app's token, which belongs to no user."""
        try:
            return str(self._call("/user")["login"])
        except HTTPError as error:
            if error.code != 403:
                raise
            return None
