"""A small dispatcher on the OpenAI SDK, with one bug for `substrate replay` to find."""

import os
import time

import openai

ATTEMPTS = 3
# The bug: a 5xx raises `openai.InternalServerError`, which is none of these.
WORTH_ANOTHER_TRY = (openai.RateLimitError, openai.APIConnectionError)


def ask(question: str, model: str, max_tokens: int) -> str:
    """Return the model's whole answer, or raise."""
    client = openai.OpenAI(max_retries=0, timeout=30)
    for attempt in range(1, ATTEMPTS + 1):
        try:
            [choice] = client.chat.completions.create(
                model=model,
                max_completion_tokens=max_tokens,
                messages=[{"role": "user", "content": question}],
            ).choices
        except WORTH_ANOTHER_TRY as error:
            if attempt == ATTEMPTS:
                raise
            headers = error.response.headers if isinstance(error, openai.APIStatusError) else {}
            time.sleep(float(headers.get("retry-after", 0.2)))
            continue
        if choice.finish_reason != "length":
            return choice.message.content or ""
        max_tokens *= 2
    raise RuntimeError("the answer is still cut off")


if __name__ == "__main__":
    budget = int(os.environ["SUBSTRATE_MAX_TOKENS"])
    print(ask("Where is my order?", os.environ["SUBSTRATE_MODEL"], budget))
