"""What the API replies. The OpenAPI description is made from these."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic needs this one.


class Problem(TypedDict):
    code: str
    message: str
    details: NotRequired[dict[str, Any]]


class Failure(TypedDict):
    error: Problem


class Health(TypedDict):
    status: Literal["ok"]


class Paging(TypedDict):
    limit: int
    hasMore: bool
    total: int
    nextCursor: NotRequired[str]


class Metric(TypedDict):
    id: str
    label: str
    unit: str
    direction: str
    aggregation: str
    description: str


class Metrics(TypedDict):
    metrics: list[Metric]


class Progress(TypedDict):
    """How far a run got. `planned` is left out if that is not known."""

    state: Literal["running", "finished", "incomplete", "unknown"]
    recorded: int
    planned: NotRequired[int]
    text: str


class Run(TypedDict):
    """`status` is what the run last wrote, so a killed one's is `running`. See `progress`."""

    id: str
    source: str
    startedAt: str
    status: str
    models: list[str]
    stimulusCount: int
    outcomeCount: int
    passRate: float
    progress: Progress
    label: NotRequired[str]


class RunDetail(Run):
    stimuli: list[str]


class Runs(TypedDict):
    items: list[Run]
    page: Paging


class GraderSummary(TypedDict):
    name: str
    graderType: NotRequired[str]
    status: Literal["success", "error"]
    passed: bool
    score: float


class _IfKnown(TypedDict, total=False):
    evalName: str
    allGradersPassed: bool
    cost: dict[str, Any]
    costUsd: float
    reusedFrom: dict[str, Any]
    stimulusTurns: list[str]
    endReason: str
    shardKey: str
    experimentName: str
    experimentRunId: str
    baseline: str
    evalFile: str
    evalHash: str
    configHash: str


class Outcome(_IfKnown):
    """One trial. `passed` is its verdict, with the threshold applied."""

    id: str
    runId: str
    stimulusName: str
    model: str
    variant: str
    trialIndex: int
    status: Literal["success", "error", "skipped"]
    verdict: Literal["passed", "failed", "errored", "skipped", "ungraded"]
    passed: bool
    score: float | None
    durationMs: float
    turnCount: int
    toolCallCount: int
    errorCount: int
    inputTokens: int
    outputTokens: int
    cacheReadTokens: int
    cacheWriteTokens: int
    llmCallCount: int
    graderSummary: list[GraderSummary]


class OutcomeDetail(Outcome):
    graderResults: list[dict[str, Any]]
    error: NotRequired[str]


class Outcomes(TypedDict):
    items: list[Outcome]
    page: Paging


class ToolCall(TypedDict):
    outcomeId: str
    toolName: str
    toolCallId: str
    success: bool
    argsSizeBytes: int
    resultSizeBytes: int
    error: NotRequired[str]


class ToolCalls(TypedDict):
    items: list[ToolCall]
    total: int


class MatrixCell(TypedDict):
    row: str
    column: str
    value: float | None
    outcomeCount: int
    flags: NotRequired[list[str]]


class Matrix(TypedDict):
    runId: str
    metric: Metric
    rows: list[str]
    columns: list[str]
    cells: list[MatrixCell]


class RankedModel(TypedDict):
    model: str
    rank: int
    passRate: float
    meanDurationMs: float
    meanTurns: float
    meanToolCalls: float
    totalInputTokens: int
    totalOutputTokens: int
    totalCacheReadTokens: int
    totalCacheWriteTokens: int
    totalLlmCalls: int
    outcomeCount: int


class Ranking(TypedDict):
    runId: str
    models: list[RankedModel]


class GraderFigures(TypedDict):
    name: str
    totalCount: int
    passCount: int
    failCount: int
    errorCount: int
    passRate: float
    meanScore: float
    sampleFailureEvidence: list[str]
    sampleErrorEvidence: list[str]


class Graders(TypedDict):
    runId: str
    graders: list[GraderFigures]


class ToolFigures(TypedDict):
    toolName: str
    callCount: int
    successCount: int
    failureCount: int
    successRate: float
    outcomePassRate: float
    outcomeCount: int
    models: list[str]


class Tools(TypedDict):
    runId: str
    tools: list[ToolFigures]


class ModelResult(TypedDict):
    passed: bool
    score: float | None
    durationMs: float


class StimulusPair(TypedDict):
    stimulus: str
    modelA: ModelResult
    modelB: ModelResult
    divergent: bool


class Agreement(TypedDict):
    modelAPassRate: float
    modelBPassRate: float
    agreementRate: float
    divergentCount: int


class ModelComparison(TypedDict):
    runId: str
    modelA: str
    modelB: str
    stimuli: list[StimulusPair]
    summary: Agreement


class Subject(TypedDict):
    subjectId: str
    runId: str
    model: str
    label: str
    outcomeCount: int


class SubjectCoverage(TypedDict):
    subjectId: str
    matched: int
    total: int


class Coverage(TypedDict):
    intersectionCount: int
    unionCount: int
    perSubject: list[SubjectCoverage]


class SubjectCell(TypedDict):
    status: Literal["ok", "failed", "error", "missing"]
    sampleSize: int
    passRate: float | None
    meanDurationMs: float | None
    meanTurns: float | None
    meanToolCalls: float | None
    errorCount: int | None
    meanInputTokens: float | None
    meanOutputTokens: float | None
    meanCacheReadTokens: float | None
    meanLlmCalls: float | None


class SubjectRow(TypedDict):
    stimulus: str
    cells: dict[str, SubjectCell]


class RunComparison(TypedDict):
    subjects: list[Subject]
    stimuli: list[str]
    coverage: Coverage
    rows: list[SubjectRow]
