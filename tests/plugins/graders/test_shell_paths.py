import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trialrun_grader_tool_calls.paths.posix import posix_paths
from trialrun_grader_tool_calls.paths.powershell import powershell_paths
from trialrun_grader_tool_calls.paths.split import split_script

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("script", "reads", "writes"),
    [
        ("cat a > b && grep -n x c | tee -a d; cp e f", "a c", "b d f"),
        ("/bin/cat -n a - b", "a b", ""),
        ("head -n 5 a; tail -c5 b; wc -l <c", "a b c", ""),
        ("grep -A 3 x a; grep -rne x b -f c; rg -g '*.py' x d; rg x", "a c b d", ""),
        ("sed -n 1p a; sed -i.bak s/x/y/ b; sed -i '' -e s/x/y/ c; sed -ni p d", "a", "b c d"),
        ("awk -F , -v n=1 '{print $1 > \"x\"}' k=v a", "a", ""),
        ("cp -t d a b; install -m 644 a e; mv f g", "", "d e f g"),
        ("mkdir -pm 755 a; touch -r x b; truncate -s 0 c; rm -rf -- -d", "", "a b c -d"),
        ("run 2>a &>b >|c 2>&1 >&2 >>d 3>&-", "", "a b c d"),
        ("echo 2 > a; cat 2>b c", "c", "a b"),
        ("echo '> a' \"> b\" \\> c # > d", "", ""),
        ("echo a#b > c", "", "c"),
        ("cat <<'E' > a\nrm b\nE\ncat c <<<d", "c", "a"),
        ("cat <<-A <<B\n\trm a\n\tA\nrm b\nB\nrm c", "", "c"),
        ("echo \"$(cat <<'E'\nit's ) > a\nE\n)\" > b", "", "b"),
        ('echo $(cat a) `cat b` "x $(cat "c") y" <(cat d)', "a b c d", ""),
        (
            "(cd x; rm a); { rm b; }; if true; then rm c; fi; for x in y; do rm d; done",
            "",
            "a b c d",
        ),
        ("case x in y) rm a;; esac", "", "a"),
        ("echo $((1 > 2)) $((1 << 2)); ((x > y)); [[ a > b && c < d ]]\nrm e", "", "e"),
        ("A=1 sudo -u me env B=2 timeout 5 rm a; command -v rm b", "", "a"),
        ("bash -lc \"sh -c 'cat a > b'\"", "a", "b"),
        ("rm \\\n  a\r\nrm ${b:-c d}", "", None),
        ("git rm a; ls b; echo cat c", "", ""),
        ("python3 -c \"open('a').read(); open('b', mode='w'); print('c')\"", "a", "b"),
        (
            "python -c \"Path('a').write_text('x'); Path('b').open('a'); p.write_text('y')\"",
            "",
            "a b",
        ),
        ("python -c \"os.remove('a'); names.remove('x'); s.replace('y', 'z')\"", "", "a"),
        ("node -e \"fs.writeFileSync('a', 'x'); fs.readFile('b')\"", "b", "a"),
        ("cat 'a", "a", ""),
    ],
)
def test_posix(script, reads, writes):
    paths = posix_paths(script)
    assert paths.reads == reads.split()
    assert paths.writes == (["a", "${b:-c d}"] if writes is None else writes.split())


@pytest.mark.parametrize(
    ("script", "reads", "writes"),
    [
        ("Get-Content a; gc -Raw b | type -path:c; Import-Csv -LiteralPath d", "a b c d", ""),
        ("Select-String x a; sls -Pattern x b", "a b", ""),
        ("echo x > a; echo y 2>> b; z 2>&1 > $null # > c", "", "a b"),
        ("Set-Content a x; Add-Content -Value x b; x | Out-File -FilePath c", "", "a b c"),
        (r"Remove-Item -Recurse src\a,'b''s'", "", r"src\a b's"),
        ("Copy-Item x a; Move-Item -Destination c b; Rename-Item d e", "", "a b c d e"),
        ("$t = Get-Content a; if ($t) { rm b }", "a", "b"),
        ("Set-Content a @'\nrm b > c\n'@", "", "a"),
    ],
)
def test_powershell(script, reads, writes):
    paths = powershell_paths(script)
    assert (paths.reads, paths.writes) == (reads.split(), writes.split())


nasty = st.text("ab 1é\t\n'\"\\$`()<>|&;#{}[]=*,@-", max_size=40)
names = nasty.map(lambda text: f"f{text}")


def double_quoted(text):
    return '"' + "".join(f"\\{c}" if c in '$`"\\' else c for c in text) + '"'


def escaped(text):
    return "".join("'\n'" if c == "\n" else f"\\{c}" for c in text)


quoting = st.sampled_from([shlex.quote, double_quoted, escaped])
READERS = ["cat {}", "head -n 1 {}", "grep -i x {}", "run < {}", "echo $(cat {})"]
WRITERS = ["run >{}", "run 2>> {}", "tee {}", "cp x {}", "(rm -f {})", "sed -i p {}"]


@seeded
@given(
    st.lists(st.tuples(st.sampled_from(READERS + WRITERS), names, quoting), max_size=5),
    st.sampled_from([";", " && ", "||", " | ", "\n", " # it's > x\n"]),
    st.integers(0, 2),
)
def test_every_quoted_path_is_found_on_its_side(commands, separator, depth):
    script = separator.join(form.format(quote(name)) for form, name, quote in commands)
    for _ in range(depth):
        script = f"bash -c {shlex.quote(script)}"
    paths = posix_paths(script)
    assert paths.reads == [name for form, name, _ in commands if form in READERS]
    assert paths.writes == [name for form, name, _ in commands if form in WRITERS]


@seeded
@given(st.lists(nasty, min_size=1, max_size=5))
def test_splitting_undoes_shlex(words):
    [command] = split_script(shlex.join(["run", *words]))
    assert (command.words, command.redirects) == (["run", *words], [])


@seeded
@given(nasty, quoting)
def test_quoted_text_and_here_documents_hold_no_paths(text, quote):
    text = f"{text}; rm x > y"
    paths = posix_paths(f"echo {quote(text)} <<'END'\n{text}\nEND\nrm z")
    assert (paths.reads, paths.writes) == ([], ["z"])


@seeded
@given(st.lists(nasty | st.sampled_from(["cat ", "bash -c ", "<<", "python -c ", "gc ", "²>"])))
def test_any_text_is_accepted(parts):
    script = "".join(parts)
    paths = posix_paths(script)
    assert all(paths.reads + paths.writes)
    assert len(powershell_paths(script).writes) <= len(script)


@pytest.mark.parametrize("unit", ["$(", "(", '"$(', "`", "${", "<#", "sudo ", "open(' ", "<<a "])
def test_deep_or_unclosed_scripts_need_no_recursion(unit):
    script = "rm a; " + unit * 20_000
    assert "a" in posix_paths(script).writes
    assert "a" in powershell_paths(script).writes
