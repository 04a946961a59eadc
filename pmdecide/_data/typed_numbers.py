"""The code that turns numbers, as people type them, into plain ones."""

import re

_PARTS = re.compile(
    r"-?([^\d-]*?)-?([.,]?\d(?:[\d.,\s'’_]*\d)?(?:[eE][-+]?\d+)?)(\D*)"
)  # before, digits, after
_SIGNS = re.compile(r"[-−–()]")  # other than a leading hyphen, which stays


def cleaning_code(texts: list[str]) -> str | None:
    """Calls on a column of text that keep the value of each of its `texts`; None if no simple ones surely do."""
    matches = [match for match in map(_PARTS.fullmatch, texts) if match is not None]
    if len(matches) < len(texts):
        return None
    befores, digits, afters = ({match[part] for match in matches} - {""} for part in (1, 2, 3))
    units = {after.strip() for after in afters}
    if len(befores) > 1 or len(units) > 1 or _SIGNS.search("".join([*befores, *afters])):
        return None  # they may differ in their unit or their sign
    has_decimal_comma = any(re.search(r",(?!\d{3}(?!\d))|\..*[.,]|^0,", number) for number in digits)
    separators = set(re.findall(r"[^\d,eE+-]" if has_decimal_comma else r"[^\d.eE+-]", "".join(digits)))
    calls = [
        f".str.replace({text!r}, '')"
        for text in sorted(befores | afters | separators, key=lambda text: (-len(text), text))
    ]
    return "".join([*calls, ".str.replace(',', '.')" if has_decimal_comma else ""]) or None
