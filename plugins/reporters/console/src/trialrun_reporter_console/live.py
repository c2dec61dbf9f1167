"""The terminal: colour, and a display of what is running. Only this module imports rich."""

import sys
from collections.abc import Iterable
from time import monotonic
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from trialrun_reporter_console.lines import BAD, BOLD, DIM, GOOD, WARN, Line, fit, width_of
from trialrun_reporter_console.progress import Progress
from trialrun_reporting.text import duration

_COLOURS = {"passed": GOOD, "failed": BAD, "error": WARN}
_RUNNING_SHOWN = 8
_BAR_WIDTH = 24


class Terminal:
    def __init__(self, stream: TextIO, progress: Progress) -> None:
        self._progress = progress
        self._console = Console(file=stream, markup=False, emoji=False, highlight=False)
        self._spinner = Spinner("dots", style="cyan")
        # What others print to this terminal goes above the display. Pipes are left alone.
        self._live = Live(
            console=self._console,
            get_renderable=self._display,
            transient=True,
            refresh_per_second=8,
            redirect_stdout=sys.stdout.isatty(),
            redirect_stderr=sys.stderr.isatty(),
        )
        self._live.start()
        # A second Ctrl+C exits at once, which would leave a hidden cursor hidden.
        self._console.show_cursor(True)

    @property
    def width(self) -> int:
        return self._console.width

    def print(self, lines: Iterable[Line]) -> None:
        # Soft wrapping keeps a long path in one piece, to be clicked or copied.
        text = Text("\n").join(Text.assemble(*line) for line in lines)
        self._console.print(text, soft_wrap=True)

    def stop(self) -> None:
        self._live.stop()

    def _display(self) -> Group:
        progress, now = self._progress, monotonic()
        running = list(progress.running.copy().values())
        shown = running[: max(1, min(_RUNNING_SHOWN, self._console.height - 6))]
        name_width = min(max((width_of(one[0]) for one in shown), default=0), self.width // 2)
        lines = [Text()]
        for name, phase, started in shown:
            spinner = self._spinner.render(now)
            assert isinstance(spinner, Text)
            elapsed = f"  {duration((now - started) * 1000):>7}  "
            lines.append(Text.assemble(spinner, " ", fit(name, name_width), (elapsed, DIM), phase))
        if len(running) > len(shown):
            lines.append(Text(f"  and {len(running) - len(shown)} more", DIM))

        filled = _BAR_WIDTH * progress.done // max(progress.total, progress.done, 1)
        bar = Text.assemble(("━" * filled, "cyan"), ("─" * (_BAR_WIDTH - filled), DIM), " ")
        facts = "".join(f" · {fact}" for fact in (progress.elapsed, progress.spend) if fact)
        lines.append(Text.assemble(bar, (progress.fraction, BOLD), (facts, DIM)))
        counts = [
            Text(text, _COLOURS.get(kind, DIM)) for kind, text in progress.tally.in_words().items()
        ]
        lines.append(Text(", ").join(counts))
        for line in lines:
            line.truncate(self.width, overflow="ellipsis")
        return Group(*lines)
