"""Folders of small files, and git repositories of them."""

import json
import subprocess


def write(folder, files):
    """Write each file's text, or anything else as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (folder / name).write_text(text)


def git(folder, *arguments):
    settings = ("user.name=Test", "user.email=test@example.com", "commit.gpgsign=false")
    command = ["git", *(part for it in settings for part in ("-c", it)), *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Regenerate")
