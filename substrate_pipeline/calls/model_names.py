"""Whether the model that answered is the one that was sent."""

import re

_PREFIX = re.compile(r"^(.*/)?((us|eu|apac|global)\.)?((anthropic|amazon|meta|mistral|cohere)\.)?")
_SNAPSHOT = re.compile(
    r"[-@_:](20\d\d-?\d\d-?\d\d|\d\d-20\d\d|[01]\d-[0-3]\d|\d{4}|0\d\d)(?![\w.])"
)
_DECORATION = re.compile(r"[-:@](latest|preview|exp)(?![\w.])|-v\d+:\d+$|\.gguf$|[-.]0$")


def is_substitute(sent: str, served: str) -> bool | None:
    """None if `sent` is a bare alias such as `fast`, which says nothing of what should answer."""
    (sent_family, pinned), (served_family, snapshot) = _parts(sent), _parts(served)
    if sent.endswith("-latest") and sent_family == re.sub(r"-\d+(?![^-])", "", served_family):
        return False
    if sent_family != served_family:
        return None if sent_family.isalpha() else True
    return bool(pinned and snapshot and pinned != snapshot)


def _parts(name: str) -> tuple[str, str]:
    """The model's family, and its snapshot if the name has one."""
    name = _PREFIX.sub("", name.strip().lower())
    snapshot = "".join(_SNAPSHOT.findall(name)).replace("-", "")
    family = _DECORATION.sub("", _SNAPSHOT.sub("", name))
    return re.sub(r"[._:]", "-", family), snapshot
