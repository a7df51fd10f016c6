from datetime import time

import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.config import load_config

TEXT = 'provider = "vLLM"\nopen_days = 3\n[sources.app]\nlogs = "logs/*.jsonl"\n'


@pytest.fixture
def load(tmp_path):
    def run(text):
        (tmp_path / "substrate.toml").write_bytes(text.encode())
        return load_config(tmp_path / "substrate.toml")

    return run


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("open_days = 3", 'Open_Days = "3"'),
        TEXT.replace('"logs/*.jsonl"', '["logs/*.jsonl"]'),
    ],
)
def test_settings_as_people_save_them(load, tmp_path, text):
    config = load(text)
    source = config.completed(config.sources["app"])
    assert (config.open_days, source.provider) == (3, "vllm")
    assert source.logs == (str(tmp_path / "logs/*.jsonl"),)


@pytest.mark.parametrize("at", ['"2:30"', '"02:30"', "02:30:00"])
def test_the_time_of_the_nightly_run(load, at):
    assert load(f"[schedule]\nat = {at}").schedule.at == time(2, 30)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open_day = 3", "unknown key `open_day`; did you mean `open_days`"),
        ("open_days = 0", "open_days: input should be greater than or equal to 1"),
        ("open_days = 1\nOPEN_DAYS = 2", "given twice"),
        ("open_days = ", "invalid TOML"),
        ("[sources.app]", "sources.app.logs: field required"),
        ('[[contracts]]\nfinish_reasons = { eos = "fine" }', r"contracts\[1\].finish_reasons.eos"),
        ('[schedule]\ntimezone = "Paris"', "not a time zone"),
        ("[webhook]", "either `url` or `url_env`"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(load, text, message):
    with pytest.raises(InputError, match=rf"substrate\.toml: .*{message}"):
        load(text)


def test_a_url_in_place_of_a_variables_name_is_refused_and_not_repeated(tmp_path):
    (tmp_path / "substrate.toml").write_text('[webhook]\nurl_env = "https://example.org/T0ken"')
    with pytest.raises(InputError, match="not its value") as raised:
        load_config(tmp_path / "substrate.toml")
    assert "T0ken" not in str(raised.value)
