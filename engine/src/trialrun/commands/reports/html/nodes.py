"""The body nodes that get rich rendering. docs/custom-reports.md describes each field."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from trialrun_core.report import Format

Tone = Literal["good", "bad", "warning", "info", "muted"]
Anchor = Annotated[str, Field(pattern=r"^[a-z][A-Za-z0-9-]*$")]
Number = Annotated[float, Field(gt=-1e18, lt=1e18)]


class Node(BaseModel):
    # With an unknown key the object is shown as plain data, so that nothing in it is lost.
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Elsewhere(Node):
    """A page of a report over other runs, which only the viewer can link to."""

    runs: list[str] = []
    """Folders of the sample. With none, every run that the viewer has."""
    report: str | None = None
    page: str | None = None
    trials: list[str] = []


class Linked(Node):
    route: str | None = None
    to: Elsewhere | None = None


class Titled(Node):
    title: str | None = None
    description: str | None = None


class Section(Titled):
    children: list[Any] = []
    collapsed: bool = False


class Grid(Node):
    children: list[Any] = []


class Tab(Node):
    title: str
    children: list[Any] = []


class Tabs(Node):
    tabs: list[Tab]


class Text(Node):
    text: str
    tone: Tone | None = None


class Callout(Node):
    tone: Tone = "info"
    title: str | None = None
    text: str | None = None
    children: list[Any] = []


class Note(Node):
    text: str = ""
    tone: Tone = "info"
    anchor: Anchor | None = None


class LineNote(Note):
    line: int


class StepNote(Note):
    step: int
    line: int | None = None


class FileNote(Note):
    file: str
    line: int | None = None
    removed: bool = False


class Code(Node):
    text: str
    title: str | None = None
    language: str | None = None
    first_line: int | None = None
    notes: list[LineNote] = []


class Link(Linked):
    text: str
    download: str | None = None
    anchor: Anchor | None = None


class Stat(Node):
    label: str
    value: Any = None
    format: Format = "number"
    unit: str | None = None
    note: str | None = None
    tone: Tone | None = None
    calculation: str | None = None


class Mark(Linked):
    tone: Tone
    text: str
    outlined: bool = False


class Cell(Linked):
    value: Any = None
    text: str | None = None
    note: str | None = None
    tone: Tone | None = None
    marks: tuple[Mark, ...] = ()  # A list would be copied for every cell.
    search: str | None = None


class Column(Node):
    key: str
    label: str | None = None
    format: Format | None = None
    filter: bool = False

    @property
    def heading(self) -> str:
        return self.key if self.label is None else self.label


_CELL_KEYS = frozenset(Cell.model_fields)


def _as_cell(value: Any) -> Any:
    is_cell = isinstance(value, dict) and value.keys() - {"search"} and value.keys() <= _CELL_KEYS
    if is_cell and "to" in value and value["to"] is not None:  # Plain data may have such a key.
        is_cell = isinstance(value["to"], dict) and {"runs", "report"} & value["to"].keys()
    return value if is_cell else {"value": value}


class Table(Titled):
    columns: list[Column] = []
    rows: list[dict[str, Annotated[Cell, BeforeValidator(_as_cell)]]]
    empty: str = "No rows."
    search_in: str | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _from_names(cls, columns: Any) -> Any:
        if not isinstance(columns, list):
            return columns
        return [{"key": column} if isinstance(column, str) else column for column in columns]


class Axis(Node):
    label: str
    format: Format = "number"
    min: Number | None = None
    max: Number | None = None
    names: list[str] = []


class Datum(Linked):
    low: Number | None = None
    high: Number | None = None
    tone: Tone | None = None


class Bar(Datum):
    label: str
    value: Number | None
    note: str | None = None


class Bars(Titled):
    axis: Axis = Field(default_factory=lambda: Axis(label="Value"))
    items: list[Bar]
    shape: Literal["bar", "dot"] = "bar"


class Point(Datum):
    x: str | Number | None
    y: Number | None
    label: str | None = None


class Series(Node):
    name: str
    points: list[Point]


class Plot(Titled):
    x: Axis
    y: Axis
    series: list[Series]


class Span(Node):
    label: str
    start: Number
    duration: Number | None
    depth: Annotated[int, Field(ge=0, le=3)] = 0
    tone: Tone | None = None
    anchor: Anchor | None = None


class Waterfall(Titled):
    items: list[Span]


class Conversation(Node):
    events: list[Any]
    notes: list[StepNote] = []


class Diff(Node):
    patch: str
    notes: list[FileNote] = []


NODES: dict[str, type[Node]] = {
    "section": Section,
    "grid": Grid,
    "tabs": Tabs,
    "text": Text,
    "callout": Callout,
    "code": Code,
    "link": Link,
    "stat": Stat,
    "table": Table,
    "bars": Bars,
    "line": Plot,
    "scatter": Plot,
    "conversation": Conversation,
    "waterfall": Waterfall,
    "diff": Diff,
}
