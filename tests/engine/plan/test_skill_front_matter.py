import pytest

from support.specs import spec, stimulus

GOOD = "---\nname: notes\ndescription: Tidy notes\n---\nBe brief.\n"


def planned(project, content):
    project.write("notes/SKILL.md", content)
    stimuli = stimulus("a"), stimulus("b")
    project.write("eval.yaml", spec(*stimuli, agent_environment={"skills": ["notes"]}))
    return project.cli("eval", "-e", "eval.yaml", "--dry-run").stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GOOD.replace("Tidy", "Use for: tidy"), "line 3"),
        (GOOD.replace("Tidy notes", "[notes]"), "description is not text"),
        (GOOD.replace("notes\n---", "notes"), "end with a --- line"),
        ("\n" + GOOD, "first line"),
        ("---\njust words\n---\n", "not a map"),
        (GOOD.encode("utf-16"), "UTF-16"),
        (GOOD.replace("Tidy", "Tid\xff").encode("latin-1"), "UTF-8"),
    ],
)
def test_front_matter_that_cannot_be_read_is_reported_once(project, content, cause):
    [line] = [line for line in planned(project, content).splitlines() if "SKILL.md" in line]
    assert cause in line


def test_a_byte_order_mark_and_crlf_are_no_problem(project):
    assert "SKILL.md" not in planned(project, "\ufeff" + GOOD.replace("\n", "\r\n"))
