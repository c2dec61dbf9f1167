// Lines of JSON, on two descriptors of their own. node.py is the other end.
import { AsyncLocalStorage } from "node:async_hooks";
import { writeSync } from "node:fs";
import { Socket } from "node:net";
import { Writable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { isatty, WriteStream } from "node:tty";
import { inspect } from "node:util";

const [incoming, outgoing] = process.argv.splice(2).map(Number);
const { parse, stringify } = JSON;
const OWN_FOLDER = new URL(".", import.meta.url).href;
const TERMINAL_METHODS = ["clearLine", "cursorTo", "moveCursor", "getColorDepth", "hasColors"];

/** The call on whose behalf code is running, through all its timers and promises. */
export const current = new AsyncLocalStorage();

/** JSON of anything: a cycle, a BigInt or half of an emoji must not cost a trial. */
export function encode(document) {
  const parents = [];
  return stringify(document, function (_key, value) {
    if (typeof value === "string") return value.toWellFormed();
    if (typeof value === "bigint") return Number(value);
    if (typeof value !== "object" || value === null) return value;
    while (parents.length && parents.at(-1).made !== this) parents.pop();
    if (parents.some((parent) => parent.value === value)) return "[circular]";
    const made = value instanceof Error ? { ...value, message: value.message } : value;
    parents.push({ value, made });
    return made;
  });
}

/** It blocks, so that what was sent arrives even if a crash or an endless loop comes next. */
export function send(kind, number, value) {
  const data = Buffer.from(`${encode([kind, number, value])}\n`);
  try {
    for (let sent = 0; sent < data.length; ) sent += writeSync(outgoing, data, sent);
  } catch {
    // Trialrun has gone, which `listen` is about to hear.
  }
}

export function listen(onMessage, onEnd) {
  const socket = new Socket({ fd: incoming, readable: true, writable: false });
  let held = "";
  socket.setEncoding("utf8").on("close", onEnd).on("error", onEnd);
  socket.on("data", (text) => {
    const lines = text.split("\n");
    lines[0] = held + lines[0];
    held = lines.pop();
    // Each in a tick of its own, so that one is answered before the next can bring Node down.
    for (const line of lines) setImmediate(onMessage, parse(line));
  });
  return socket;
}

/** An error that is ours, and so needs no stack. */
export class Refusal extends Error {}

/** The stack and its causes, without the frames that are ours or Node's. */
export function describe(error, depth = 3) {
  if (error instanceof Refusal) return error.message;
  if (typeof error?.stack !== "string") return typeof error === "string" ? error : inspect(error);
  // A message that was changed after the throw is not in the stack.
  const text = error.stack.includes(error.message) ? error.stack : `${error.message}\n${error.stack}`;
  const causes = depth ? [error.cause, error.errors].flat().filter(Boolean) : [];
  const isOurs = (line) => line.includes(OWN_FOLDER) || /\(?node:/.test(line);
  const lines = text.split("\n").filter((line) => !(/^\s+at /.test(line) && isOurs(line)));
  return [...lines, ...causes.map((one) => `caused by ${describe(one, depth - 1)}`)].join("\n");
}

/**
 * Printing goes through the channel, in order with the answers. Node's own streams would also
 * make the descriptors that they share with Trialrun non-blocking.
 */
export function takeOverPrinting() {
  for (const [name, fd] of Object.entries({ stdout: 1, stderr: 2 })) {
    const decoder = new StringDecoder();
    const stream = new Writable({
      write(chunk, _encoding, done) {
        const call = current.getStore();
        // Stdout may carry records, so only a reporter has it.
        if (!call?.muted) send(call?.reports ? name : "stderr", 0, decoder.write(chunk));
        done();
      },
    });
    Object.assign(stream, { fd, isTTY: isatty(fd), end: () => stream });
    for (const method of stream.isTTY ? TERMINAL_METHODS : []) {
      stream[method] = WriteStream.prototype[method];
    }
    Object.defineProperty(process, name, { value: stream, configurable: true });
  }
}
