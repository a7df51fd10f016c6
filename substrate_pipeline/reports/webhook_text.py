"""Changes as a Slack message, in which text from a log or a plan cannot ping, link or format."""

import re
from collections.abc import Sequence
from xml.sax.saxutils import escape

from substrate_pipeline.reports import wording
from substrate_pipeline.reports.markdown_text import within
from substrate_pipeline.reports.selection import gravest_first
from substrate_pipeline.reports.terminal import counted
from substrate_pipeline.reports.wording import Record

# Slack splits a message of over 4,000.
MOST_CHARACTERS = 3500
_LINES_PER_KIND = 2
_LONGEST_LINE = 240
# Chat servers find mentions, addresses and bare domains even inside code.
_COMES_ALIVE = re.compile(r"@|:(?=//)|(?<=\w)\.(?!(?:jsonl?|toml)\b)(?=[^\W\d_]{2})")
_ZERO_WIDTH_SPACE = "\u200b"


def webhook_text(changes: Sequence[Record], ui_url: str | None) -> str:
    new_errors = sum(change["counts"]["new_errors"] for change in changes)
    title = f"*Substrate: {counted(len(changes), 'change')}, {counted(new_errors, 'new error')}*"
    told = list(within(MOST_CHARACTERS, (_told(c, ui_url) for c in gravest_first(changes))))
    if left_out := len(changes) - len(told):
        told.append(f"… and {left_out:,} more; see `substrate report`")
    return "\n".join([title, *told])


def _told(change: Record, ui_url: str | None) -> str:
    head = f"• {change['lane']} {_code(change['name'])}: {wording.status_change(change)}"
    if counts := wording.change_counts(change):
        head += f"; {counts}"
    if ui_url and (url := wording.run_url(change, ui_url)):
        head += f" (<{url}|run>)"
    errors = [item for item in change["new"] if item["severity"] == "error"]
    lines = [f"cause: {_code(cause['detail'])}" for cause in change["causes"][:_LINES_PER_KIND]]
    for error in errors[:_LINES_PER_KIND]:
        lines.append("new: " + _code(f"{error['rule']} {error['subject']}: {error['message']}"))
    return "\n    ".join([head, *lines])


def _code(text: str) -> str:
    """Slack has no escape for `*`, `_` or `~`, but leaves them alone inside code."""
    inert = _COMES_ALIVE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", wording.clipped(text, _LONGEST_LINE))
    # Clipped again, since escapes can make it five times as long.
    return "`" + wording.clipped(escape(inert.replace("`", "'")), 2 * _LONGEST_LINE) + "`"
