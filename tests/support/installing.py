"""Packages that look installed: a module and its metadata on the path."""

import sys


def install(folder, package, group, names, source):
    module = package.replace("-", "_")
    info = folder / f"{module}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    points = "".join(f"{name} = {module}\n" for name in names)
    (info / "entry_points.txt").write_text(f"[trialrun.{group}]\n{points}")
    (folder / f"{module}.py").write_text(source)
    sys.modules.pop(module, None)
    return folder / f"{module}.py"
