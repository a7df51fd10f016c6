"""What a text holds besides words: placeholders, links, code, masks and unseen characters."""

import re
import unicodedata
from collections import Counter

_PLACEHOLDER = (
    r"\$?\{\{[^{}]{1,100}\}\}|\{%[^{}]{1,100}%\}|<%[^<>]{1,100}%>|\[\[\w{1,60}\]\]"
    r"|[$%#]?\{ ?[\w.$\[\]-]{0,60} ?(?:[:!][^{}]{0,40})?\}|\{ ?\w+(?= ?, ?\w+ ?[,}])"
    r"|(?:\$t?|\\)\([\w.:]{1,60}\)|(?a:%[A-Za-z_]\w*%|\$[A-Za-z_]\w+\$?|__[a-z]\w*__)"
    r"|(?<![\d%])%(?:\(\w+\)|\d+\$)?[-+0#]?\d{0,2}(?:\.\d)?l{0,2}[sdifuvx@]|(?<![\d%])%\d\b"
    r"|(?<![\w:/\\\])}]):[A-Za-z_](?a:\w+)|(?<=[\u3040-\ud7af]):[a-z](?a:\w+)"
)
_EMBEDDED = re.compile(
    rf"```.*?```|`[^`\n]+`|{_PLACEHOLDER}|</?[A-Za-z\d][\w:.-]*(?: [^<>]*=[^<>]*| ?/)?>"
    r"|(?<=\]\()[^\s()]+|\b(?:[a-z]{2,10}://|www\.)[^\s<>\"'()]*[\w/]"
    r"|(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+",
    re.DOTALL,
)
# In an ICU message, braces after a selector such as `one` hold ordinary words.
_ICU, _ICU_BRANCH = re.compile(r", ?(?:plural|select)"), re.compile(r"[,}]\s*=?\w+\s*\{")
_RUN = r"\*{3,}|[•█●∗]{3,}|#{4,}|(?<![A-Za-z])(?:x{4,}|X{3,})|\.{3,}|…"
_REMARK = r"[^\W\d](?:[\w .:…-]){2,60}"
_MASK = re.compile(
    rf"[(\[] ?(?:{_RUN})[\w .…]{{0,60}}[)\]]|(?:{_RUN}) ?\({_REMARK}\)"
    rf"|(?:{_RUN})(?:[^\W\d_]|[ _]){{1,60}}(?:{_RUN})|{_RUN}"
    rf"|\[{_REMARK}\](?![(\[])|<{_REMARK}>|«[a-z]+»|__[A-Z_]+__|\(?\b\w{{0,20}}(?i:redacted)\b\)?"
)


def lost_parts(old: str, new: str) -> list[str]:
    """Return the placeholders, links, tags and code in a text that its new version lacks."""
    if not (before := _embedded(old)) or (old.strip() in before and old[0] not in "{%"):
        return []
    after = _embedded(new)
    # A named placeholder may be used less often, but every `%s` and every tag must stay.
    return [
        part
        for part, count in before.items()
        if (after[part] < count if part[0] in "%<" else not (after[part] or _is_said(part, new)))
    ]


def is_a_placeholder(text: str) -> bool:
    """Return whether a whole text only stands for a value that is filled in later."""
    return re.fullmatch(_PLACEHOLDER, text) is not None and text[0] != ":"


def is_a_mask(text: str) -> bool:
    """Return whether a whole text only stands where a value was hidden or left out."""
    return _MASK.fullmatch(text.strip()) is not None


def has_a_mask(text: str) -> bool:
    """Return whether a text has a run of stars or dots in it."""
    return re.search(_RUN, text) is not None


def is_partly_masked(old: str, new: str) -> bool:
    """Return whether a text is the old one with a mask or an ellipsis in place of some of it."""
    if len(_MASK.findall(new)) <= len(_MASK.findall(old)):
        return False
    if "‹secret" in old and "›***" in new:
        return True
    end, kept = 0, 0
    for piece in (piece.strip(" \n\t#/.,;") for piece in _MASK.split(new)):
        if (start := old.find(piece, end)) < 0:
            return False
        end, kept = start + len(piece), kept + sum(map(str.isalnum, piece))
    # A word that was only put in brackets or between stars is still there.
    is_markup = all(_bare(mask) and _bare(mask) in old for mask in _MASK.findall(new))
    return kept < sum(map(str.isalnum, old)) and not is_markup


def flattened_character(old: str, new: str) -> str | None:
    """Return the name of an unseen character that a text lost, if nothing else in it changed."""
    if old.isprintable():
        return None
    old, new = old.strip(" \t\r\n"), new.strip(" \t\r\n")
    gone = Counter(filter(_is_unseen, old)) - Counter(filter(_is_unseen, new))
    # Text may be wrapped again, and keep some line breaks.
    gone -= Counter({each: len(old) for each in "\n\r\t" if each in new or each == "\r"})
    if not gone or _seen(old) != _seen(new):
        return None
    character = max(gone)
    name = {"\n": "LINE FEED", "\t": "TAB"}.get(character) or unicodedata.name(character, "")
    return f"U+{ord(character):04X} {name}".strip()


def _embedded(text: str) -> Counter[str]:
    if _ICU.search(text):
        text = _ICU_BRANCH.sub(lambda branch: f"{branch[0][:-1]} ", text)
    found = _EMBEDDED.findall(text)
    return Counter(map(_in_one_spelling, found))


def _in_one_spelling(part: str) -> str:
    if part[0] == "<":
        return re.sub(r" ?/>$", ">", part).replace("'", '"')
    return part.replace(" ", "") if part[0] in "{$" else part


def _is_said(part: str, text: str) -> bool:
    """Return whether code or a link is still there, with other marks around it."""
    return part[0] not in "{$%:#_[\\" and part.strip("`") in text


def _bare(mask: str) -> str:
    return mask.strip("*.…[]<> ")


def _is_unseen(character: str) -> bool:
    return character != " " and (character.isspace() or unicodedata.category(character) == "Cf")


def _seen(text: str) -> str:
    return "".join(each for each in text if each != " " and not _is_unseen(each))
