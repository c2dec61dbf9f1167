// Serves one run: takes calls, and gives each its own failures.
import { current, describe, listen, send, takeOverPrinting } from "./channel.mjs";
import { endEverything, leftInWorkspace, toEndAtOnce, watchChildren } from "./children.mjs";
import { items, load } from "./loading.mjs";
import * as roles from "./roles.mjs";

const MS_TO_LEAVE = 500;
/** Those that are under way, and each `execute` until its trial is cleaned up. */
const calls = new Map();

const ownMethods = {
  load,
  abort(number) {
    const call = calls.get(number);
    if (!call) return [];
    current.run(call, () => call.controller.abort());
    return toEndAtOnce(call);
  },
  resume: (number) => calls.get(number)?.waiting.shift()?.(),
  async cleanUp(number) {
    const call = calls.get(number);
    const failures = [];
    calls.delete(number);
    for (const callback of call.cleanups.reverse()) {
      try {
        await callback();
      } catch (error) {
        failures.push(describe(error));
      }
    }
    const aborted = call.controller.signal.aborted;
    return { failures, children: aborted ? toEndAtOnce(call) : leftInWorkspace(call) };
  },
  async shutdown() {
    const executors = [...items.values()].filter((one) => one.kind === "executor");
    const ended = await Promise.allSettled(executors.map(async (one) => one.item.shutdown?.()));
    const failed = ended.find((one) => one.status === "rejected");
    if (failed) throw failed.reason;
  },
  leave() {
    socket.unref();
    setTimeout(() => process.exit(0), MS_TO_LEAVE).unref();
  },
};

function settle(call, kind, value) {
  if (call.settled) return;
  send(kind, call.number, value);
  call.settled = true;
  if (call.method !== "execute") calls.delete(call.number);
}

function fail(call, error) {
  settle(call, "error", { text: describe(error), retryable: error?.retryable === true });
}

function take([[number, method, key], ...args]) {
  const controller = new AbortController();
  const call = { number, method, controller, children: [], cleanups: [], waiting: [] };
  calls.set(number, call);
  current.run(call, async () => {
    try {
      const answer = key ? roles[method](items.get(key).item, ...args) : ownMethods[method](...args);
      settle(call, "result", await answer);
    } catch (error) {
      fail(call, error);
    }
  });
}

/** A throw in a timer or a forgotten promise would end Node, and every other trial with it. */
function onStrayError(error) {
  const call = current.getStore();
  if (call && !call.settled) {
    fail(call, error);
  } else if (!call?.controller.signal.aborted) {
    send("stderr", 0, `warning: a JavaScript plugin threw outside any call: ${describe(error)}\n`);
  }
}

takeOverPrinting();
watchChildren();
process.on("uncaughtException", onStrayError).on("unhandledRejection", onStrayError);
process.on("exit", (code) => {
  const text = describe(new Error(`a JavaScript plugin called process.exit(${code})`));
  send("exit", current.getStore()?.number ?? 0, text.replace("Error: ", ""));
});
const socket = listen(take, endEverything);
