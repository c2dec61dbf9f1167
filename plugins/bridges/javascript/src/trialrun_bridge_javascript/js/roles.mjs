// Calling a registered object, with Trialrun's documents put in the shapes that Vally declares.
import { appendFileSync } from "node:fs";
import { resolve } from "node:path";
import { current, encode, Refusal, send } from "./channel.mjs";

function withDates(trajectory) {
  const revive = (owner, key) => owner[key] && (owner[key] = new Date(owner[key]));
  for (const event of trajectory.events) revive(event, "timestamp");
  revive(trajectory.metadata, "startedAt");
  revive(trajectory.metadata, "completedAt");
  return trajectory;
}

function withFullPaths(stimulus, specDir) {
  stimulus.attachments &&= stimulus.attachments.map((name) => resolve(specDir, name));
  return stimulus;
}

// Executors

export function validate(executor, config) {
  try {
    executor.validateConfig(config);
  } catch (error) {
    throw new Refusal(error?.message ?? String(error));
  }
}

export async function execute(executor, stimulus, options, specDir, rawLog) {
  const call = current.getStore();
  call.workDir = options.workDir;
  let isSteady = true;
  const trajectory = await executor.execute(withFullPaths(stimulus, specDir), {
    ...options,
    onRawEvent(event) {
      if (!call.settled && !call.controller.signal.aborted) appendFileSync(rawLog, `${encode(event)}\n`);
    },
    registerCleanup: (callback) => void call.cleanups.push(callback),
    async onTurnComplete({ status } = {}) {
      // Once the end of a turn is unknown, no later turn has a diff of its own either.
      isSteady &&= status !== "unavailable";
      if (!isSteady || call.settled || call.controller.signal.aborted) return;
      send("turn", call.number);
      await new Promise((resume) => call.waiting.push(resume));
    },
  });
  if (typeof trajectory !== "object" || !trajectory) return trajectory;
  const { events, metrics, output, workDir, metadata, endReason, artifactDir } = trajectory;
  for (const event of Array.isArray(events) ? events : []) {
    if (typeof event?.timestamp === "number") event.timestamp = new Date(event.timestamp);
  }
  return { events, metrics, output, workDir, metadata, endReason, artifactDir };
}

// Graders

function nameFor(grader, config) {
  try {
    const name = grader.defaultName?.(config);
    return (typeof name === "string" && name.replace(/[\s\0-\x1f\x7f]+/g, " ").trim()) || undefined;
  } catch {
    return undefined; // It is only a label.
  }
}

export function describe(grader, config) {
  return { name: nameFor(grader, config), assertsAbsence: Boolean(grader.assertsAbsence?.(config)) };
}

export async function grade(grader, trajectory, stimulus, { config, workDir, specDir, ...rest }) {
  const call = current.getStore();
  const read = new Set();
  call.workDir = trajectory.workDir = workDir ?? trajectory.workDir;
  // These may be gone or incomplete, which matters only if the grader looks at them.
  for (const key of ["workDir", "diff", "turnDiffs"]) {
    let value = trajectory[key];
    const get = () => (read.add(key), value);
    const set = (other) => void (value = other);
    Object.defineProperty(trajectory, key, { get, set, enumerable: value !== undefined });
  }
  const isNamed = nameFor(grader, config) !== undefined;
  const result = await grader.grade({
    trajectory: withDates(trajectory),
    stimulus: withFullPaths(stimulus, specDir),
    config,
    goldenPatch: rest.goldenPatch ?? undefined,
    timeoutMs: rest.timeoutMs ?? undefined,
    signal: call.controller.signal,
  });
  if (typeof result !== "object" || !result) return { result, read: [...read] };
  // JSON would turn NaN into null, and a missing score follows `passed`.
  const score = Number.isFinite(result.score ?? 0) ? result.score : String(result.score);
  return { result: { ...result, score, name: isNamed ? undefined : result.name }, read: [...read] };
}

// Eval providers

export function provide(provider, args) {
  return provider.provide(args);
}

// Reporters

/** Vally's summaries have each trial's grade. Trialrun's hold only totals. */
const grades = new Map();

function asItem(item) {
  const { executor, timeoutMs, weights } = item.run;
  const run = { ...item.run, executor: { name: executor }, timeout: timeoutMs, scoringWeights: weights };
  run.graderConfigs = item.stimulus.graders;
  return { ...item, run, trialIndex: item.totalTrials > 1 ? item.trialIndex : undefined };
}

function asEvalSummary(summary) {
  for (const stimulus of summary.stimuli) {
    const { trials, score } = stimulus.multiTrial;
    for (const trial of trials) Object.assign(trial, { grade: grades.get(trial.itemId), passed: trial.passed ?? null });
    stimulus.results = trials.map((trial) => ({ ...trial, trajectory: null, grade: trial.grade ?? null }));
    score.trialResults = trials.map((trial) => trial.grade).filter(Boolean);
  }
  return { stimuliSkipped: 0, ...summary };
}

const ARGUMENTS = {
  onTrialStart: (item) => [asItem(item)],
  onTrialPhase: (itemId, phase, detail) => [itemId, phase, detail ?? undefined],
  onTrialResult(item, { trajectory, grade, ...result }) {
    grades.set(result.itemId, grade);
    const evidence = { trajectory: trajectory ? withDates(trajectory) : null, grade: grade ?? null };
    return [{ item: asItem(item), result: { ...result, ...evidence } }];
  },
  onEvalComplete: (summary) => [asEvalSummary(summary)],
  onRunComplete(summary, { files, ...artifacts }, status) {
    const paths = { ...artifacts, markdown: files.markdown, junit: files.junit, otelTracesFile: files.otel };
    return [{ ...summary, evals: summary.evals.map(asEvalSummary) }, paths, status];
  },
};

export async function report(reporter, [method, ...args]) {
  current.getStore().reports = true;
  await reporter[method](...(ARGUMENTS[method]?.(...args) ?? args));
}

/** Brings a reporter in a new Node up to date. What it prints has been seen already. */
export async function replay(reporter, event) {
  const call = current.getStore();
  call.muted = true;
  await report(reporter, event).catch(() => {});
  call.muted = false;
}
