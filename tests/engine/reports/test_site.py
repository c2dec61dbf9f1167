"""Rules 32 and 33, and the local server."""

import json
import shutil
import threading
from http.client import HTTPConnection
from pathlib import Path

import pytest

from support.report_runs import Html, execute, page, trial, write_run
from trialrun.reports import ReportServer, execute_report, export_site, load_report
from trialrun_core import TrialrunError


@pytest.fixture
def execution(tmp_path):
    folder = write_run(tmp_path, [trial(), trial(index=1, passed=False)])
    with execute_report(load_report("standard", tmp_path), [folder]) as found:
        shutil.rmtree(folder)
        yield found


def test_rule_32_export_runs_no_report_code(tmp_path):
    calls = []
    with execute(write_run(tmp_path, [trial()]), page(calls.append)) as execution:
        calls.clear()
        export_site(execution, tmp_path / "new/site")
    assert calls == []
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["site"]


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch, lambda path: path.symlink_to("gone")])
def test_rule_32_the_directory_must_not_exist(execution, tmp_path, make):
    make(tmp_path / "site")
    with pytest.raises(TrialrunError, match="already exists"):
        export_site(execution, tmp_path / "site")
    assert [path.name for path in tmp_path.rglob("*")] == ["site"]


def test_rule_32_a_failed_write_removes_only_the_temporary_sibling(
    execution, tmp_path, monkeypatch
):
    (tmp_path / "neighbour").touch()
    seen = []

    def full_disk(*_):
        seen.extend(sorted(path.name for path in tmp_path.iterdir()))
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full_disk)  # The manifest is written last.
    with pytest.raises(TrialrunError, match="No space left"):
        export_site(execution, tmp_path / "site")
    assert [name[:16] for name in seen] == [".trialrun-export", "neighbour"]
    assert [path.name for path in tmp_path.iterdir()] == ["neighbour"]


def test_rule_33_the_manifest_lists_every_other_file_and_links_stay_inside(execution, tmp_path):
    site = tmp_path / "site"
    export_site(execution, site)
    manifest = json.loads((site / "manifest.json").read_text())
    sizes = {str(p.relative_to(site)): p.stat().st_size for p in site.rglob("*") if p.is_file()}
    del sizes["manifest.json"]
    assert {one["path"]: one["size"] for one in manifest["files"]} == sizes
    assert {(one["path"].split("/")[0], one["kind"]) for one in manifest["files"]} == {
        ("index.html", "index"),
        ("pages", "page"),
        ("host-data", "host-data"),
        ("runtime", "runtime"),
        ("downloads", "download"),
    }
    assert all("/" in one["mediaType"] for one in manifest["files"])
    assert [(one["route"], one["page"], one["data"]) for one in manifest["routes"]] == [
        (one.route, f"pages/{n}.html", f"host-data/{n}.json")
        for n, one in enumerate(execution.pages)
    ]
    for file in site.rglob("*.html"):
        for address in Html(file.read_bytes()).addresses:
            target = (file.parent / address).resolve()
            assert address.startswith("#") or str(target.relative_to(site)) in sizes
    for name in ("report.css", "report.js"):
        assert "://" not in (site / "runtime" / name).read_text()


@pytest.fixture
def server(execution):
    with ReportServer(execution) as found:
        threading.Thread(target=found.serve_forever, args=[0.01], daemon=True).start()
        yield found
        found.shutdown()


def ask(server, path, host=None, method="GET"):
    connection = HTTPConnection(*server.server_address)
    connection.request(method, path, headers={} if host is None else {"Host": host})
    answer = connection.getresponse()
    answer.read()
    connection.close()
    return answer


def test_the_server_is_on_loopback_and_checks_the_host(server):
    assert server.server_address[0] == "127.0.0.1"
    for host in (None, "localhost:1", "LOCALHOST", "[::1]:80"):
        assert ask(server, "/", host).status == 200
    for host in (
        "example.invalid",
        "localhost.example.invalid",
        "x@localhost",
        "192.0.2.1",
        "",
        "[",
    ):
        assert ask(server, "/", host).status == 403


def test_the_server_has_only_planned_routes(server):
    for path in ("/matrix?x=1", "/downloads/trials.csv", "/_runtime/report.css"):
        answer = ask(server, path)
        assert answer.status == 200
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    for path in ("/Matrix", "/matrix/", "/run.json", "/_runtime/../renderer.py", "/report.css"):
        assert ask(server, path).status == 404
    assert ask(server, "/", method="POST").status == 501


def test_a_port_in_use_is_a_clear_error(server, execution):
    with pytest.raises(TrialrunError, match="choose another --host or --port"):
        ReportServer(execution, port=server.server_address[1])
