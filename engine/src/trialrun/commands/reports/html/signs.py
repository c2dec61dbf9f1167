"""A state always has a sign, so that colour is never the only clue."""

from markupsafe import Markup

SIGNS = {"good": "✓", "bad": "✕", "warning": "!", "info": "i", "muted": "–"}
BADGES = {
    tone: Markup(f'<span class="sign {tone}" aria-hidden="true">{sign}</span>')
    for tone, sign in SIGNS.items()
}
