// Which call has started which process. Each gets a mark, by which node.py finds its whole tree.
import { ChildProcess } from "node:child_process";
import { resolve } from "node:path";
import { current } from "./channel.mjs";

const MARK = "TRIALRUN_BRIDGE";
const own = process.env[MARK];
const running = new Set();
let count = 0;

export function watchChildren() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const call = current.getStore();
    const number = ++count;
    const others = (options.envPairs ?? []).filter((pair) => !pair.startsWith(`${MARK}=`));
    const result = spawn.call(this, { ...options, envPairs: [...others, `${MARK}=${own}${number}/`] });
    const words = [resolve(String(options.cwd ?? ".")), ...(options.args ?? [])];
    const inWorkspace = Boolean(call?.workDir) && words.some((word) => word.includes(call.workDir));
    call?.children.push({ number, child: this, inWorkspace });
    running.add(this);
    this.once("exit", () => running.delete(this));
    if (inWorkspace && call.controller.signal.aborted) this.kill("SIGKILL");
    return result;
  };
}

const isServer = ({ stdin }) => stdin?.writable && stdin.bytesWritten > 0;

/** Of a call that was stopped. A server that it talks to elsewhere may be serving other trials. */
export function toEndAtOnce(call) {
  const doomed = call.children.filter((one) => one.inWorkspace || !isServer(one.child));
  return doomed.map((one) => one.number);
}

/** Of a trial that is over. A server that the executor has kept is meant for the next one. */
export function leftInWorkspace(call) {
  const doomed = call.children.filter((one) => one.inWorkspace && !isServer(one.child));
  return doomed.map((one) => one.number);
}

/** For when Trialrun is no longer there to do it. */
export function endEverything() {
  for (const pid of [...[...running].map((child) => -child.pid), 0]) {
    try {
      process.kill(pid, "SIGKILL");
    } catch {
      // It leads no group of its own, so it goes with ours.
    }
  }
}
