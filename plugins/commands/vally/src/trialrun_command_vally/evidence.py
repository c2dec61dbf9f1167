"""The evidence that teams' scripts parse. It tells what was found, whatever the verdict."""

from trialrun_grading.needle import PatternConfig, SubstringConfig


def in_vallys_words(grader_type: str, config: object, passed: bool) -> str | None:
    """None for a grader whose own words stay."""
    if not (
        grader_type.startswith("output-") and isinstance(config, PatternConfig | SubstringConfig)
    ):
        return None
    if config.needle.others:
        return None
    found, text = passed != config.negated(grader_type), config.needle.text
    if isinstance(config, PatternConfig):
        return f"Output {'matches' if found else 'does not match'} pattern /{text}/"
    return f"'{text}' {'found' if found else 'NOT found'} in output"
