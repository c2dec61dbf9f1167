"""The colours in a program's output: drawn in a page, and dropped where they cannot be."""

import re

# Colours, and what comes with them and only moves a cursor or links a word. Any other sequence
# could hide text, so it is left to be spelled out. An excerpt may end in the middle of one.
_CODE = re.compile(
    r"\x1b(?:\[(?P<style>[\d;:]{0,64})m|\[\d{0,4}(?:;\d{1,4})?[A-HK]|\[0?J|\[\?\d{1,4}[hl]|\(B"
    r"|\]8;[^\s;\x1b]{0,200};[^\s\x07\x1b]{0,2000}(?:\x07|\x1b\\)|(?:\[[\d;:]{0,64})?(?=…|\n\[…))"
)
# These elements can hold no span. All text is escaped, so each `<` starts a tag of ours.
_MARKUP = re.compile(r"(<(?:title|option|text)\b[^<]*|<[^>]*>)")
_EFFECTS = {1: "bold", 2: "dim", 3: "italic", 4: "underline", 9: "struck"}
_ENDS = {22: ("bold", "dim"), 23: ("italic",), 24: ("underline",), 29: ("struck",)}
_ENDS |= {39: ("fg",), 49: ("bg",)}


def uncoloured(text: str) -> str:
    return _CODE.sub("", text) if "\x1b" in text else text


def coloured(html: str) -> str:
    """A colour lasts to the end of the text that it starts in."""
    if "\x1b" not in html:
        return html
    parts = _MARKUP.split(html)
    for index, part in enumerate(parts):
        if "\x1b" in part:
            parts[index] = uncoloured(part) if index % 2 else _spans(part)
    return "".join(parts)


def _spans(text: str) -> str:
    first, *rest = _CODE.split(text)
    style: dict[str, str] = {}
    drawn = [first]
    for codes, part in zip(rest[::2], rest[1::2], strict=True):
        if codes is not None:
            _apply(codes, style)
        classes = " ".join(style.values())
        drawn.append(f'<span class="{classes}">{part}</span>' if part and classes else part)
    return f"<span>{''.join(drawn)}</span>"  # One item, if its parent is a flex box.


def _apply(codes: str, style: dict[str, str]) -> None:
    # The form with colons may have an empty field for the colour space.
    numbers = (int(code or 0) for code in re.split(";|::?", re.sub(r"\b4:[1-5]", "4", codes)))
    for code in numbers:
        layer = "bg" if code // 10 in (4, 10) else "fg"
        if code == 0:
            style.clear()
        elif code in _EFFECTS:
            style[_EFFECTS[code]] = f"ansi-{_EFFECTS[code]}"
        elif code in _ENDS:
            for key in _ENDS[code]:
                style.pop(key, None)
        elif code in (38, 48):
            if next(numbers, 5) == 5:
                hue = _of_palette(next(numbers, 0))
            else:
                hue = _nearest(next(numbers, 0), next(numbers, 0), next(numbers, 0))
            style[layer] = f"{layer}-{hue}"
        elif code // 10 in (3, 4, 9, 10) and code % 10 < 8:
            style[layer] = f"{layer}-{code % 10}"


def _of_palette(index: int) -> int:
    """Of the 256 colours, 16 are named, 216 form a cube, and the rest are grey."""
    if index < 16:
        return index % 8
    cube = index - 16
    return _nearest(cube // 36, cube // 6 % 6, cube % 6) if cube < 216 else 0


def _nearest(*rgb: int) -> int:
    """One of the eight named colours, which the stylesheet keeps readable on any background."""
    return sum(1 << bit for bit, level in enumerate(rgb) if level > max(rgb) * 0.6)
