"""A project whose runs can be held in the middle of a step, by its own reference function."""

import shutil

from tests.support.logs import CHAIN, DATA, after, append, call, table, truncated

AS_OF = after(hours=1)
SOURCES = ["east", "west"]
PLANS = ["harbour_ferry", "library_solar"]
_REFERENCE = """
import os, pathlib, time
from neighbour import FACTOR

def decide(call):
    gate = pathlib.Path(__file__).with_name("gate")
    while gate.exists():
        try:
            (gate / str(os.getpid())).touch()
        except FileNotFoundError:
            pass
        time.sleep(0.05)
    if call["finish_reason"] == "length" and call["attempt"] < 2:
        return {"decision": "retry", "max_tokens": call["max_tokens"] * FACTOR}
    return {"decision": "give_up" if call["finish_reason"] == "length" else "accept"}
"""


class GatedProject:
    """Some sources and plans, all named by relative paths."""

    def __init__(self, folder, settings="", sources=SOURCES, plans=PLANS):
        self.folder, self.gate = folder, folder / "gate"
        self._inputs = 'plans = "plans"\n' if plans else ""
        for name in sources:
            self._inputs += f'[sources.{name}]\nlogs = "{name}.jsonl"\nchain = "chain.toml"\n'
            append(folder / f"{name}.jsonl", call("a"), truncated("b"), "{oops\n")
        for plan in plans:
            for version in ("v2", "v3"):
                shutil.copytree(DATA / "plans" / version / plan, folder / "plans" / version / plan)
        (folder / "dispatch.py").write_text(_REFERENCE)
        (folder / "neighbour.py").write_text("FACTOR = 4")
        (folder / "chain.toml").write_text(f'reference = "dispatch:decide"\n{CHAIN}')
        self.config = self.configure("substrate.toml", settings)

    def configure(self, file, settings):
        (self.folder / file).write_text(self._inputs + settings)
        return self.folder / file

    def run(self, store, config=None):
        """The command's arguments."""
        where = "--config", config or self.config, "--store", store
        return "run", *where, "--json", "--as-of", AS_OF

    def close_gate(self):
        self.gate.mkdir()

    def open_gate(self):
        # Renamed first, or a waiting run could add a file while the folder is emptied.
        shutil.rmtree(self.gate.rename(self.folder / "opened"), ignore_errors=True)

    def held(self):
        """The ids of the processes that wait at the gate."""
        return [int(path.name) for path in self.gate.iterdir()]


def tables(store):
    """Every table, less the columns that tell one run from another."""
    names = {path.relative_to(store).parts[0] for path in store.rglob("*.parquet")} - {"state"}
    return {name: table(store, name).drop("run_id", strict=False).to_dicts() for name in names}
