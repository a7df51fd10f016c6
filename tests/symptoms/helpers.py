import json

from tests.support.logs import after

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [{"type": "function", "function": {"name": "save", "parameters": SCHEMA}}]


def flat(request, seconds, **fields):
    """A flat row that was answered, unless it has an `error`."""
    answer = {"finish_reason": "stop", "prompt_tokens": 1000, "completion_tokens": 100}
    row = {"ts": after(seconds=seconds).isoformat(), "request_id": request, "model": "gpt-4o"}
    return row | ({} if "error" in fields else answer) | fields


def attempts(*rows):
    """One request's attempts, each given as its time and its fields."""
    return [flat("r", at, **{"attempt": n} | row) for n, (at, row) in enumerate(rows, 1)]


def exchange(name, seconds, text="ok", tool=None, finish=None, prompt="Say it.", sent=None, **more):
    """A request with its response. `tool` is a name and its arguments."""
    message = {"role": "assistant", "content": None if tool else text}
    if tool:
        function = dict(zip(("name", "arguments"), tool, strict=True))
        message["tool_calls"] = [{"id": f"call_{seconds}", "function": function}]
    reason = finish or ("tool_calls" if tool else "stop")
    last = {"role": "tool", "tool_call_id": f"call_{seconds}"} if tool else {"role": "user"}
    return {
        "ts": after(seconds=seconds).isoformat(),
        "request_id": name,
        "request": {"model": "gpt-4o", "messages": [last | {"content": prompt}], **(sent or {})},
        "response": {
            "id": f"chatcmpl-{name}-{seconds}",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
        },
        **more,
    }


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def pair(gap, **fields):
    """One request, sent twice."""
    return [exchange("a", 0, **fields), exchange("b", gap, **fields)]


def loop(count=12, every=3, tool="read", start=0, **varying):
    """One session's steps, each with the same tool call. `varying` are functions of the step."""
    same = {"tool": (tool, '{"path": "a"}'), "session_id": "s"}
    return [
        exchange(f"r{n}", start + n * every, **same | {key: of(n) for key, of in varying.items()})
        for n in range(count)
    ]
