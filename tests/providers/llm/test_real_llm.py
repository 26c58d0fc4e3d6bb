"""Against a real chat server, if LLM_TEST_URL names one: see docs/llm.md. Run with -s to watch."""

import os

import pytest

from providers.errors import InvalidProviderResponse
from tests.providers.jobs import job_of

URL = os.environ.get("LLM_TEST_URL")
MODEL = os.environ.get("LLM_TEST_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
PRODUCTS = ["Garden hose", "Red school backpack", "Steel kettle", "Running shoes"]
# A very small model needs to be shown the start of an answer.
COAXING = "{{ query }}\n{{ documents }}\nRepeat this list in the best order: [1, 2, 3, 4]"

pytestmark = pytest.mark.skipif(not URL, reason="LLM_TEST_URL is not set")


async def test_answers_are_read_or_refused_and_always_accounted_for(start):
    entry = {"type": "llm", "base_url": URL, "model": MODEL}
    provider = await start(entry | {"max_output_tokens": 96, "temperature": 0})
    read = 0
    for prompt in (None, COAXING):
        for query in ("school bag", "make tea", "marathon"):
            job = job_of(query, PRODUCTS, prompt=prompt)
            try:
                scores = await provider.score(job)
            except InvalidProviderResponse as error:
                usage, outcome = error.usage, error
            else:
                usage, outcome = scores.usage, (scores.values, scores.warnings)
                assert len(scores.values) == len(PRODUCTS) and max(scores.values) == 1
                read += 1
            print("own" if prompt else "default", "template:", outcome)
            greatest = provider.greatest_usage(job)
            assert 0 < usage.input_tokens <= greatest.input_tokens
            assert usage.output_tokens <= greatest.output_tokens
    assert read
