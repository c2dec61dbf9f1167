// Importing a plugin, and collecting what it registers.
import { pathToFileURL } from "node:url";
import { current, describe, Refusal } from "./channel.mjs";
import { resolveEntry, sourcesOf } from "./resolving.mjs";

const KINDS = {
  executor: { hook: "registerExecutors", required: ["execute"], optional: ["validateConfig"] },
  grader: { hook: "registerGraders", required: ["grade"], optional: ["defaultName", "assertsAbsence"] },
  eval_provider: { hook: "registerEvalProviders", required: ["provide"], optional: [] },
  reporter: {
    hook: "registerReporters",
    required: ["onTrialResult", "onRunComplete"],
    optional: ["onRunStart", "onTrialStart", "onTrialPhase", "onDiagnostics", "onEvalComplete"],
  },
};
const FLAGS = ["MultiTurn", "EnvVars", "Attachments", "Simulation", "McpSimulation"];
const COSTS = ["free", "low", "medium", "high"];

/** By a key that is the same in a Node that starts again. */
export const items = new Map();
const loaded = new Map();

export async function load(kind, target, base) {
  current.getStore().reports = kind === "reporter";
  const path = resolveEntry(target, base);
  const key = `${kind} ${path}`;
  if (!loaded.has(key)) {
    const registered = [];
    await register(kind, path, registered);
    if (!registered.length) {
      throw new Refusal(`${KINDS[kind].hook} registered nothing; call registry.register(...) in it`);
    }
    const abouts = registered.map((item, index) => about(kind, item, `${key} ${index}`));
    abouts.forEach((one, index) => items.set(one.key, { kind, item: registered[index] }));
    loaded.set(key, { path, items: abouts, ...sourcesOf(path) });
  }
  return loaded.get(key);
}

async function register(kind, path, registered) {
  const { hook } = KINDS[kind];
  const module = await importFile(path);
  const owner = [module, module.default].find((one) => typeof one?.[hook] === "function");
  if (!owner) throw new Refusal(`it exports no function ${hook}(registry)`);
  const named = (item) => nameOf(kind, item);
  await owner[hook]({
    register: (item) => void registered.push(item),
    get: (name) => registered.find((item) => name === undefined || named(item) === name),
    getAll: () => [...registered],
    names: () => registered.map(named),
    getByDeterminism: (...wanted) => registered.filter((one) => wanted.includes(one.metadata.determinism)),
    getByCost: (most) =>
      registered.filter((one) => COSTS.indexOf(one.metadata.costProfile) <= COSTS.indexOf(most)),
    registerFromPackage: (name, { cwd = process.cwd() } = {}) =>
      register(kind, resolveEntry(name, cwd), registered),
  });
}

async function importFile(path) {
  try {
    return await import(pathToFileURL(path).href);
  } catch (error) {
    if (error?.code === "ERR_UNKNOWN_FILE_EXTENSION" && /"\.[mc]?ts"/.test(error.message)) {
      const node = `${process.execPath} is ${process.version}`;
      throw new Refusal(`TypeScript needs Node.js 22.18 or later, and ${node}; put a newer one on PATH`);
    }
    if (/^(ERR_)?MODULE_NOT_FOUND$/.test(error?.code)) {
      throw new Refusal(`${error.message.split("\n")[0]}; correct the import, or run npm install`);
    }
    if (error instanceof SyntaxError && !describe(error).includes("\n")) {
      throw new Refusal(`${error}; to see where, run: node ${path}`);
    }
    throw error;
  }
}

function nameOf(kind, item) {
  return kind === "grader" ? item?.metadata?.name : item?.name;
}

function about(kind, item, key) {
  const { required, optional } = KINDS[kind];
  const name = nameOf(kind, item);
  if (kind !== "reporter" && !(typeof name === "string" && name.trim())) {
    throw new Refusal(`it registers an object with no ${kind === "grader" ? "metadata." : ""}name`);
  }
  const has = (method) => typeof item?.[method] === "function";
  const missing = required.find((method) => !has(method));
  if (missing) throw new Refusal(`${name ? `"${name}"` : "its reporter"} lacks the method ${missing}`);
  return {
    key,
    name,
    methods: [...required, ...optional].filter(has),
    flags: FLAGS.map((flag) => `supports${flag}`).filter((flag) => item[flag]),
    behavior: item.metadata?.behavior ?? {},
  };
}
