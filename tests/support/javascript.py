"""Short ways to write JavaScript plugins."""

import json

IMPORTS = """
import { execSync, spawn } from "node:child_process";
import fs from "node:fs";
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
const note = (name, text = "") => fs.appendFileSync(new URL(name, import.meta.url), `${text}\\n`);
const noted = (name) => fs.existsSync(new URL(name, import.meta.url));
const until = async (name) => { while (!noted(name)) await sleep(5); };
"""


def grader_js(body="return { passed: true };", more=""):
    return f"""export function registerGraders(registry) {{
  registry.register({{ metadata: {{ name: "js", behavior: {{}} }}, {more}
    async grade({{ trajectory, stimulus, config, signal, ...rest }}) {{ {body} }} }});
}}
"""


def executor_js(body="", more=""):
    """The body may change `trajectory`, which is then returned."""
    return f"""export function registerExecutors(registry) {{
  registry.register({{ name: "js", {more} async execute(stimulus, options) {{
    const trajectory = {{ events: [], output: "done", workDir: options.workDir, metrics: {{}} }};
    {body}
    return trajectory; }} }});
}}
"""


def returning(**fields):
    return executor_js(f"Object.assign(trajectory, {json.dumps(fields)});")


def plugin(project, *parts):
    """Write one module, and return the options that name it in each of its roles."""
    source = IMPORTS + "".join(parts)
    project.write("plugin.mjs", source)
    kinds = [
        one for one in ("executor", "grader", "reporter") if f"register{one.title()}s" in source
    ]
    return {f"{kind}_plugin": "./plugin.mjs" for kind in kinds}
