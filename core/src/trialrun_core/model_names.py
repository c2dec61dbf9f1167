"""What a model's name tells, however a gateway or a cloud spells it."""

import re

_PREFIX = r"^(.*/)?([a-z-]+\.)*(?=[a-z])"
_SUFFIX = r"(\[\w+\]|@\w+|(-v\d+)?:[\w.-]+|-\d{4}-\d\d-\d\d|-\d{8}|-\d{3,4}|-latest|-preview|-0)+$"
_FAMILIES = r"(claude|gpt|o\d|gemini|grok)(-|$)"
_VARIANTS = {"mini", "nano", "lite", "pro", "max", "codex", "o", "turbo", "fast", "chat"}
_NEEDS_RESPONSES = r"gpt-(5\.([4-9]|\d\d)|[6-9])|(gpt-5|o\d).*-(codex|pro|deep-research)\b|codex-"


def spellings(model: str) -> tuple[str, str, str]:
    """In lower case: as it is, without a gateway's prefix such as `openai/` or `us.anthropic.`,
    and without a date or tag as well."""
    bare = re.sub(_PREFIX, "", model.lower())
    return model.lower(), bare, re.sub(_SUFFIX, "", bare)


def needs_responses(model: str) -> bool:
    """OpenAI refuses it tools on chat completions. Under a prefix, a gateway may translate."""
    return bool(re.match(_NEEDS_RESPONSES, model.lower()))


def same_model(asked: str, answered: str) -> bool | None:
    """Whether two names are of one model, whatever their prefixes and dates.

    None if they differ but one is no vendor's name, such as an alias, a deployment or a file.
    """
    names = [spellings(name)[-1] for name in (asked, answered)]
    words, other_words = (set(re.findall(r"[a-z]+", name)) for name in names)
    version, other_version = (re.sub(r"\D", "", name) for name in names)
    # An alias names less than the model behind it does: sonnet, or gpt-5.6 for gpt-5.6-sol.
    same_variant = not (words ^ other_words) & _VARIANTS
    if same_variant and words <= other_words and version in ("", other_version):
        return True
    # A deployment is often named after its model, as gpt-4o-prod is.
    if same_variant and words > other_words and version == other_version:
        return None
    known = all(re.match(_FAMILIES, name) and re.search(r"\d", name) for name in names)
    return False if known else None
