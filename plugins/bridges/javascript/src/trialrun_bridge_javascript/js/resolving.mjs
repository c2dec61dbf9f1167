// From a specifier to its entry file, and from there to the files and packages that it imports.
import { readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { dirname, isAbsolute, join, resolve, sep } from "node:path";
import { Refusal } from "./channel.mjs";

const SUFFIXES = [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];
const CONDITIONS = ["node", "import", "require", "default"];
// Node erases these, so they need not be installed.
const TYPES_ONLY = /\b(?:import|export)\s+type\s+(?:\{[^}]*\}|[\w$* ]+?)\s*from\s*["'][^"']*["']/g;
const IMPORT = /\b(?:from|import|import\s*\(|require\s*\()\s*["'`]([^"'`\n]+)["'`]/g;

function attempt(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

const isFile = (path) => attempt(() => statSync(path).isFile());
const manifestIn = (folder) =>
  attempt(() => JSON.parse(readFileSync(join(folder, "package.json"), "utf8").trimStart()));
const packageName = (specifier) => specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");

export function resolveEntry(target, base) {
  const found = find(target, join(base, "eval.yaml"));
  if (found) return found;
  throw new Refusal("it has no entry file; check exports and main in its package.json, and build it");
}

function find(specifier, from) {
  const required = () => attempt(() => createRequire(from).resolve(specifier));
  let found;
  if (isAbsolute(specifier) || specifier.startsWith(".")) {
    const path = resolve(dirname(from), specifier);
    found = isFile(path) ? path : (entryOf(path, ".") ?? required());
  } else {
    const folder = packageFolder(specifier, from);
    // `require` does not see a package that exports only for `import`.
    found = required() ?? (folder && entryOf(folder, `.${specifier.slice(packageName(specifier).length)}`));
  }
  return found && realpathSync(found);
}

function entryOf(folder, subpath) {
  const { exports, main } = manifestIn(folder) ?? {};
  const stems = subpath === "." ? [main, main && join(main, "index"), "index"].filter(Boolean) : [];
  const plain = stems.flatMap((stem) => ["", ...SUFFIXES].map((suffix) => stem + suffix));
  const exported = chosen(exports?.[subpath] ?? (subpath === "." ? exports : undefined));
  return (exported ? [exported] : plain).map((name) => join(folder, name)).find(isFile);
}

function chosen(target) {
  if (typeof target === "string" || !target) return target;
  const fits = ([key]) => Array.isArray(target) || CONDITIONS.includes(key);
  return Object.entries(target).filter(fits).map(([, inner]) => chosen(inner)).find(Boolean);
}

function packageFolder(specifier, from) {
  const name = packageName(specifier);
  const folders = (createRequire(from).resolve.paths(`${name}/x`) ?? []).map((one) => join(one, name));
  return folders.find((folder) => isFile(join(folder, "package.json")));
}

function nearestManifest(file) {
  for (let folder = dirname(file); folder !== dirname(folder); folder = dirname(folder)) {
    if (isFile(join(folder, "package.json"))) return join(folder, "package.json");
  }
  return undefined;
}

/**
 * `files` is its own code, and the package.json of each package that this imports. `needs` is what
 * else must travel with it. The source is searched, since an import may come only during a trial.
 */
export function sourcesOf(entry) {
  const own = new Set([entry]);
  const packages = new Set();
  const manifests = new Set();
  for (const file of own) {
    const isCode = SUFFIXES.some((suffix) => file.endsWith(suffix));
    const source = isCode ? readFileSync(file, "utf8").replace(TYPES_ONLY, "") : "";
    for (const [, specifier] of source.matchAll(IMPORT)) {
      if (isBuiltin(specifier)) continue;
      const folder = /^[./#]/.test(specifier) ? undefined : packageFolder(specifier, file);
      // A linked package, as in a workspace, is the team's own code too.
      const isInstalled = folder && realpathSync(folder).split(sep).includes("node_modules");
      const found = !isInstalled && find(specifier, file);
      if (found) own.add(found);
      if (folder) packages.add(folder);
      if (isInstalled) manifests.add(join(folder, "package.json"));
    }
  }
  for (const folder of packages) {
    const { dependencies, optionalDependencies, peerDependencies } = manifestIn(folder) ?? {};
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies })) {
      const found = packageFolder(name, join(realpathSync(folder), "package.json"));
      if (found) packages.add(found);
    }
  }
  const scopes = new Set([...own].map(nearestManifest).filter(Boolean));
  return { files: [...own, ...manifests].slice(1), needs: [...scopes, ...packages] };
}
