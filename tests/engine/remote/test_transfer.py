import asyncio
import io
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun.run.remote.kit import check_versions
from trialrun.run.remote.link import Link, Message
from trialrun.run.remote.transfer import Entry
from trialrun_core import TrialrunError


class Trickle:
    """A channel to itself, which cuts its bytes anywhere."""

    def __init__(self, size):
        self.size, self.bytes = size, asyncio.StreamReader()

    async def send(self, data):
        self.bytes.feed_data(data)

    async def receive(self):
        return await self.bytes.read(self.size)


@given(st.lists(st.tuples(st.text(), st.binary()), max_size=5), st.integers(1, 50))
def test_messages_arrive_whole_and_in_order(contents, size):
    async def round_trip():
        link = Link(Trickle(size))
        sending = asyncio.create_task(link.keep_sending())
        for text, body in contents:
            link.post("kind", 7, text, body=body)
        arrived = [await link.next() for _ in contents]
        sending.cancel()
        return arrived

    assert asyncio.run(round_trip()) == [Message("kind", 7, [t], b) for t, b in contents]


@pytest.mark.parametrize("data", [b"", b"\0\0\0\5\0\0", b"Welcome to the cluster!\n"])
def test_a_stream_that_is_cut_or_is_not_ours_is_a_broken_connection(data):
    async def read():
        channel = Trickle(100)
        channel.bytes.feed_data(data)
        channel.bytes.feed_eof()
        await Link(channel).next()

    with pytest.raises(ConnectionError):
        asyncio.run(read())


def test_an_entry_is_never_saved_outside_its_folder(tmp_path):
    def save(name):
        entry = Entry(name, stat.S_IFREG | 0o644, 0, None, io.BytesIO(b"new"))
        asyncio.run(entry.save(tmp_path / "root", name))

    (tmp_path / "root").mkdir()
    (tmp_path / "root/link").symlink_to(tmp_path)
    with pytest.raises(OSError, match="not a path inside"):
        save("a/../../file")
    save("link/file")
    save("/file")
    assert sorted(str(one.relative_to(tmp_path)) for one in tmp_path.rglob("file")) == [
        "root/file",
        "root/link/file",
    ]


def test_versions_must_match_for_our_packages_and_for_the_plugins_in_use():
    ours = {"trialrun-engine": "1", "trialrun-report-x": "1", "used": "1", "unused": "1"}
    check_versions(ours, {"trialrun-engine": "1", "used": "1", "unused": "2"}, {"used"})
    with pytest.raises(TrialrunError, match="is trialrun-engine 2 there and 1 here; no used; "):
        check_versions(ours, {"trialrun-engine": "2"}, {"used"})
