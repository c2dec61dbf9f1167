"""Keeping git away from the repository of whoever started us, such as a git hook."""

import os

# What `git rev-parse --local-env-vars` lists, and two more that a hook can be given.
REPOSITORY_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in (
        *("ALTERNATE_OBJECT_DIRECTORIES", "COMMON_DIR", "CONFIG", "CONFIG_COUNT"),
        *("CONFIG_PARAMETERS", "DIR", "GRAFT_FILE", "IMPLICIT_WORK_TREE", "INDEX_FILE"),
        *("INTERNAL_SUPER_PREFIX", "NO_REPLACE_OBJECTS", "OBJECT_DIRECTORY", "PREFIX"),
        *("REPLACE_REF_BASE", "SHALLOW_FILE", "WORK_TREE", "NAMESPACE", "QUARANTINE_PATH"),
    )
)
LIST_INDEX = "ls-files", "--stage", "-z"


def git_environment() -> dict[str, str]:
    """For git that we run outside a trial."""
    return {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}


def submodules_in(index: str) -> dict[str, str]:
    """The commit of each submodule, by path, from what `LIST_INDEX` prints."""
    rows = (row.split("\t", 1) for row in index.split("\0") if row.startswith("160000 "))
    return {path: fields.split()[1] for fields, path in rows}
