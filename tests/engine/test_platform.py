"""What only a POSIX system has is used in base/posix.py alone."""

import ast
from pathlib import Path

import trialrun

ENGINE = Path(trialrun.__file__).parent
MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "select", "syslog", "termios", "tty"}
KEYWORDS = {"start_new_session", "process_group", "preexec_fn", "pass_fds", "dir_fd", "src_dir_fd"}
NAMES = {"add_signal_handler", "add_reader", "add_writer", "AF_UNIX", "open_unix_connection"}
# Listing what Windows has too means that a new call is refused until someone has looked it up.
PORTABLE = {
    "os": """
        O_APPEND O_CREAT O_EXCL O_RDONLY O_RDWR O_TRUNC O_WRONLY PathLike DirEntry F_OK R_OK W_OK X_OK
        SEEK_CUR SEEK_END SEEK_SET _exit access chdir chmod close cpu_count curdir defpath devnull
        dup dup2 environ fdopen fsdecode fsencode fspath fstat fsync ftruncate get_terminal_size
        getcwd getenv getpid isatty link linesep listdir lseek lstat makedirs mkdir name open pardir
        path pathsep pipe read readlink remove rename replace rmdir scandir sep stat stat_result
        __file__ strerror symlink truncate umask unlink urandom utime walk write
    """.split(),  # noqa: SIM905
    "signal": """
        SIGINT SIGTERM SIG_DFL SIG_IGN Signals default_int_handler getsignal raise_signal signal
    """.split(),  # noqa: SIM905
    "faulthandler": ["enable", "dump_traceback", "dump_traceback_later"],
}


def posix_only(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                yield from (one.name for one in names if one.name in MODULES)
            case ast.ImportFrom(module=module) if module in MODULES:
                yield module
            case ast.ImportFrom(module=module, names=names) if module in PORTABLE:
                yield from (one.name for one in names if one.name not in PORTABLE[module])
            case ast.Attribute(value=ast.Name(id=module), attr=name) if module in PORTABLE:
                if name not in PORTABLE[module]:
                    yield name
            case ast.Attribute(attr=name) if name in NAMES:
                yield name
            case ast.keyword(arg=name) if name in KEYWORDS:
                yield name
            case ast.Constant(value=str(text)):
                if text == "fork" or text.startswith(("/bin/", "/usr/", "/proc/", "/dev/", "/tmp")):
                    yield text


def test_the_check_finds_each_kind():
    source = (
        "import fcntl\nfrom os import fork\nos.getuid()\nrun('/bin/sh', pass_fds=[])\nos.stat()"
    )
    assert sorted(posix_only(source)) == ["/bin/sh", "fcntl", "fork", "getuid", "pass_fds"]


def test_only_one_module_is_posix_only():
    found = [
        f"{file.relative_to(ENGINE)}: {name}"
        for file in ENGINE.rglob("*.py")
        if file != ENGINE / "base/posix.py"
        for name in posix_only(file.read_text("utf-8"))
    ]
    assert found == [], "move these to base/posix.py"
