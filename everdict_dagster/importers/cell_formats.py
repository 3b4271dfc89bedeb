"""A number or a date as its cell's format shows it."""

import calendar
import re
from datetime import date, datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|AM/PM|E[+-]0+|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL)
_FRACTION = re.compile(r"(# )?\?+/(\?+|[1-9]\d*)")
_DIGITS = ("0", "#", "?")
_EVERY_DOUBLE = Context(prec=400, rounding=ROUND_HALF_UP)
# Those that follow the reader's locale, and ISO's own.
_ISO_DATES = ("mm-dd-yy", "m/d/yy h:mm", "yyyy-mm-dd", "[$-f800]", "[$-f400]", "[$-x-sys")


def shown_number(value: float, code: str) -> str:
    """Raises ValueError for a format with conditions, or with parts that are not known here."""
    if fraction := _FRACTION.fullmatch(code.replace("\\", "")):
        return _fraction(value, bool(fraction[1]), fraction[2])
    sections = _sections(code)
    tokens, sign = sections[0], "-" if value < 0 else ""
    if value < 0 and len(sections) > 1:
        tokens, sign = sections[1], ""
    elif value == 0 and len(sections) > 2:
        tokens = sections[2]
    general = f"{abs(value):.15g}"
    places = [n for n, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        return sign + "".join(general if t.lower() in ("general", "@") else _literal(t) for t in tokens).strip()

    number = Decimal(general).scaleb(2 * tokens.count("%"))
    point = tokens.index(".") if "." in tokens else places[-1] + 1
    whole, decimals = [n for n in places if n < point], [n for n in places if n > point]
    commas = [n for n, token in enumerate(tokens) if token == ","]
    number = number.scaleb(-3 * sum(n > places[-1] for n in commas))
    shown = [
        "" if token in (*_DIGITS, ",") or token[:2].upper() in ("E+", "E-") else _literal(token) for token in tokens
    ]
    for n, token in enumerate(tokens):
        if token[:2].upper() in ("E+", "E-"):
            if len(whole) != 1:
                raise ValueError(code)
            power = Context(len(decimals) + 1, ROUND_HALF_UP).plus(number).adjusted() if number else 0
            number, shown[n] = number.scaleb(-power), f"{token[0]}{power:+0{len(token) - 1}d}"
    number = number.quantize(Decimal(1).scaleb(-len(decimals)), context=_EVERY_DOUBLE)
    before, _, after = f"{number:f}".partition(".")
    before = before.lstrip("0").zfill(sum(tokens[n] == "0" for n in whole))
    after = after.rstrip("0").ljust(sum(tokens[n] == "0" for n in decimals), "0")
    if any(n < places[-1] for n in commas):
        before = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", before)
    else:  # digit by digit, since text may stand between them, as in a telephone number
        for n in reversed(whole[1:]):
            before, shown[n] = before[:-1], before[-1:]
    first = whole[0] if whole else point
    shown[first] = before + shown[first]
    for n, digit in zip(decimals, after, strict=False):
        shown[n] = digit
    return (sign if number else "") + "".join(shown).strip()


def shown_date(value: date | time, code: str) -> str:
    if code.lower().replace("\\", "").startswith(_ISO_DATES):
        return str(value)
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    at = value if isinstance(value, datetime) else datetime.combine(value, time())
    tokens = _sections(code)[0]
    keys = [token.lower() for token in tokens]
    hour = (at.hour % 12 or 12) if "am/pm" in keys else at.hour
    numbers = {"d": at.day, "m": at.month, "h": hour, "s": at.second}
    parts = {letter * width: f"{number:0{width}}" for letter, number in numbers.items() for width in (1, 2)} | {
        "yy": f"{at:%y}",
        "yyyy": f"{at:%Y}",
        "mmm": calendar.month_abbr[at.month],
        "mmmm": calendar.month_name[at.month],
        "ddd": calendar.day_abbr[at.weekday()],
        "dddd": calendar.day_name[at.weekday()],
        "am/pm": "AM" if at.hour < 12 else "PM",
    }
    shown = []
    for n, (token, key) in enumerate(zip(tokens, keys, strict=True)):
        previous = next((other for other in reversed(keys[:n]) if other in parts), "")
        following = next((other for other in keys[n + 1 :] if other in parts), "")
        if key in ("m", "mm") and (previous.startswith("h") or following.startswith("s")):
            shown.append(f"{at.minute:0{len(key)}}")
        else:
            shown.append(parts.get(key) or ("/" if key == "/" else _literal(token)))
    return "".join(shown).strip()


def _sections(code: str) -> list[list[str]]:
    """For positive numbers, negative ones, zero and text."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        elif re.match(r"\[[<>=]", token):
            raise ValueError(code)
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if token[0] == '"':
        return token[1:-1]
    if token[0] == "\\":
        return token[1:]
    if token.startswith("[$"):  # a currency, then a locale
        return token[2:-1].partition("-")[0]
    if token[0] in "_*[":  # padding and colours
        return ""
    if token == "/" or (token.isascii() and token.isalnum()):
        raise ValueError(token)
    return token


def _fraction(value: float, is_mixed: bool, below: str) -> str:
    size = Fraction(abs(value))
    denominator = int(below) if below.isdigit() else size.limit_denominator(10 ** len(below) - 1).denominator
    numerator = round(size * denominator)
    whole, rest = divmod(numerator, denominator) if is_mixed else (0, numerator)
    parts = [str(whole) if whole or not rest else "", f"{rest}/{denominator}" if rest else ""]
    return ("-" if value < 0 else "") + " ".join(filter(None, parts))
