"""Listwise ranking by a language model, through the openai SDK and any server that it can call."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, cast
from urllib.parse import urlsplit

from pydantic import Field, JsonValue

from prompts import answers, templates
from providers.base import BatchResult, Job, RankWarning, Scores, as_texts
from providers.billing.pricing import Price, Usage
from providers.errors import RequestRejected
from providers.http.azure import AzureHostedSettings
from providers.http.credentials import Credentials
from providers.http.provider import HttpProvider
from providers.http.reranker import QUERY_TRUNCATED
from providers.http.settings import BaseUrl, Window, leaving_out
from providers.llm import block_ranking, chat, dialects
from providers.schema import ModelName
from providers.settings import Resources
from providers.text import tokens

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from providers.http.transport import UpstreamTransport

# List prices on 2027-01-02 for a million tokens: input, output, cached input, cache writes.
PRICES = {
    "gpt-6-luna": (0.10, 0.50, 0.01, 0.125),
    "gpt-5.6-luna": (0.20, 1.20, 0.02, 0.25),
    "gpt-5.4-mini": (0.75, 4.50, 0.075, None),
    "gpt-4o-mini": (0.15, 0.60, 0.075, None),
}
# OpenAI charges more at these hosts, for all of those models but the oldest.
REGIONAL_HOSTS = ("eu.api.openai.com", "us.api.openai.com")
REGIONAL_UPLIFT = 1.1
OLLAMA_PORT = 11434
DEFAULT_TOKENS_PER_DOC = 300
MAX_QUERY_TOKENS = 512
MAX_USER_CONTEXT_TOKENS = 1024
LINE_OVERHEAD_TOKENS = 6
# What a server adds to the messages: its chat template, and perhaps the schema.
WRAPPING_TOKENS = 500
# Budgets rest on the output limit and on one answer a call, and the answer is read whole.
_OWN_KEYS = (
    *("model", "messages", "response_format", "stream", "n"),
    *("max_tokens", "max_completion_tokens"),
)
CONTEXT_TRUNCATED = RankWarning(
    "context_truncated", "The user's context was cut to fit the prompt."
)


class LlmSettings(AzureHostedSettings):
    """A language model behind OpenAI's chat completions API, or any server that copies it."""

    type: Literal["llm"]
    model: ModelName
    """The server's name for the model."""
    base_url: BaseUrl = "https://api.openai.com/v1"
    """The API's address, with its version."""
    block_size: Annotated[int, Field(ge=2, le=200)] = 20
    """Documents in one call. A longer list goes out as overlapping blocks, side by side."""
    context_tokens: Window | None = None
    """The model's window. Default: 128,000 for a model with a built-in price, 4,096 on Ollama's
    port, and otherwise 8,192."""
    max_output_tokens: Annotated[int, Field(ge=16, le=100_000)] = 1024
    """The longest answer, including any reasoning."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """Sent only if set, as reasoning models refuse it."""
    reasoning_effort: Annotated[str, Field(min_length=1)] | None = None
    """Sent only if set. `none` or `low` keeps a reasoning model quick."""
    extra_body: Annotated[dict[str, JsonValue], leaving_out(*_OWN_KEYS)] = Field(default={})
    """Further keys for the request's body, such as `chat_template_kwargs` or `seed`."""

    customary_key_env = "OPENAI_API_KEY"
    azure_path = "/openai/v1"

    def undated_model(self) -> str:
        return re.sub(r"-\d{4}-\d\d-\d\d$", "", self.model)

    def window(self) -> int:
        if self.context_tokens:
            return self.context_tokens
        if self.undated_model() in PRICES:
            return 128_000
        # Ollama's default window is small, and it cuts a longer prompt without saying so.
        return 4096 if urlsplit(self.base_url).port == OLLAMA_PORT else 8192

    def list_price(self) -> Price | None:
        model = self.undated_model()
        if model not in PRICES:
            return None
        factor = REGIONAL_UPLIFT if self.host() in REGIONAL_HOSTS and model != "gpt-4o-mini" else 1
        read, written, cached, stored = (rate and rate * factor for rate in PRICES[model])
        return Price(
            per_1m_input_tokens=read,
            per_1m_output_tokens=written,
            per_1m_cached_tokens=cached,
            per_1m_cache_write_tokens=stored,
        )

    def build(self, resources: Resources) -> "Llm":
        return Llm(self)


class Prompt(NamedTuple):
    text: str
    truncated: frozenset[int]
    warnings: tuple[RankWarning, ...]


class Llm(HttpProvider[LlmSettings]):
    extra = "azure"
    path = "/chat/completions"
    error_rules = dialects.ERROR_RULES
    listwise = orders_only = reads_context = True
    needs_every_part = False
    instructions = templates.INSTRUCTIONS
    schema: ClassVar[dict[str, Any]] = {"name": "order", "schema": answers.SCHEMA}

    def __init__(self, settings: LlmSettings) -> None:
        super().__init__(settings)
        self.revision = templates.INSTRUCTIONS + templates.DEFAULT_TEMPLATE
        window = settings.window()
        self._room = max(window - settings.max_output_tokens, window // 2)
        self._options = settings.model_dump(
            include={"model", "temperature", "reasoning_effort"}, exclude_none=True
        )
        # Send `max_tokens` to other servers: they may ignore its newer name, and write on and on.
        is_openai = settings.at_vendor() or (
            settings.on_azure() and settings.model.startswith("gpt-")
        )
        first = dialects.Dialect(structured=True, legacy_limit=not is_openai)
        self._negotiation = dialects.DialectNegotiator(first)

    def load_credentials(self, url: str) -> Credentials | None:
        return self.settings.entra_credentials()

    def load_sdk(self, transport: "UpstreamTransport") -> None:
        from openai import AsyncOpenAI

        client = partial(AsyncOpenAI, api_key="set-by-the-transport", max_retries=0)
        self._sdk = transport.sdk_client(
            lambda http: client(base_url=self.base_url(), http_client=http),
            lambda sdk: self._ask(
                sdk, templates.render(None, "", "", [""]), self._negotiation.dialect
            ),
        )

    async def score(self, job: Job) -> Scores:
        text, usage = await self._complete(job)
        prompt, count = self._prompt(job), len(job.documents)
        answer = answers.read_answer(text, count)
        if answer is None:
            raise chat.UnusableAnswer("the answer holds no ranking", billed=True, usage=usage)
        values: list[float | None] = [0.0] * count  # Documents left out tie for last.
        for place, position in enumerate(answer.order):
            values[position] = 1 - place / count
        repairs = [
            RankWarning("llm_repaired", f"The model's answer {each}.") for each in answer.repairs
        ]
        return Scores(values, usage, prompt.truncated, (*prompt.warnings, *repairs))

    async def _complete(self, job: Job) -> tuple[str, Usage | None]:
        await self.transport(job)  # Raises if the key is unusable.
        ask = partial(self._ask, self._sdk, self._prompt(job).text)
        return chat.read_completion(await self._negotiation.send(ask))

    async def _ask(self, sdk: "AsyncOpenAI", prompt: str, dialect: dialects.Dialect) -> bytes:
        response = await sdk.chat.completions.with_raw_response.create(
            messages=[
                {"role": "system", "content": self.instructions},
                {"role": "user", "content": prompt},
            ],
            extra_body=self.settings.extra_body or None,
            **self._options,
            **dialect.parameters(self.settings.max_output_tokens, self.schema),
        )
        body: bytes = response.http_response.extensions["reply"].body
        return body

    def _prompt(self, job: Job) -> Prompt:
        if self in job.prepared:
            return cast(Prompt, job.prepared[self])
        query = tokens.cut(job.query, min(MAX_QUERY_TOKENS, self._room // 8))
        context = tokens.cut(job.context, min(MAX_USER_CONTEXT_TOKENS, self._room // 4))
        cuts = {
            QUERY_TRUNCATED: query is not job.query,
            CONTEXT_TRUNCATED: context is not job.context,
        }
        try:
            frame = templates.INSTRUCTIONS + templates.render(job.prompt, query, context, [])
            room = self._room - tokens.estimate_tokens(frame)
            share = room // len(job.documents) - LINE_OVERHEAD_TOKENS
            if share < 1:
                raise ValueError("it leaves the documents no room; raise context_tokens")
            limit = min(job.max_tokens_per_doc or DEFAULT_TOKENS_PER_DOC, share)
            max_chars = tokens.overflow_length(limit)
            fitted = tokens.fit(as_texts(job.documents, max_chars, " | "), limit)
            text = templates.render(job.prompt, query, context, fitted.texts)
        except ValueError as error:
            raise RequestRejected(f"the prompt cannot be written: {error}") from None
        prompt = job.prepared[self] = Prompt(text, fitted.truncated, tuple(filter(cuts.get, cuts)))
        return prompt

    def split(self, job: Job) -> list[Sequence[int]]:
        # Seeded by the query, so that the same search always meets the same blocks.
        return block_ranking.plan(
            self._ranked_count(job), self.settings.block_size, job.query[:1000]
        )

    def merge(self, job: Job, parts: Sequence[BatchResult]) -> Scores:
        count = self._ranked_count(job)
        block_scores = [
            [(item, value or 0.0) for item, value in zip(positions, scores.values, strict=True)]
            for positions, scores in parts
            if scores is not None
        ]
        values: list[float | None] = [None] * len(job.documents)
        for place, position in enumerate(block_ranking.merge(count, block_scores)):
            values[position] = 1 - place / count
        shortfalls = []
        if len(block_scores) < len(parts):
            message = f"The order was merged from {len(block_scores)} of {len(parts)} blocks."
            shortfalls.append(RankWarning("llm_blocks_missing", message))
        if count < len(values):
            message = f"The model ranked only the first {count} documents; set the stage's depth."
            shortfalls.append(RankWarning("llm_list_too_long", message))
        joined = super().merge(job, parts)
        warnings = (*joined.warnings, *shortfalls)
        return replace(joined, values=values, warnings=warnings, partial=bool(shortfalls))

    def _ranked_count(self, job: Job) -> int:
        return min(len(job.documents), block_ranking.max_items(self.settings.block_size))

    def likely_usage(self, job: Job) -> Usage:
        written = min(8 + 3 * len(job.documents), self.settings.max_output_tokens)
        return Usage(1, self._prompt_bytes(job) // tokens.BYTES_PER_TOKEN, written)

    def greatest_usage(self, job: Job) -> Usage:
        read = self._prompt_bytes(job) + WRAPPING_TOKENS
        usage = Usage(1, read, self.settings.max_output_tokens)
        # Take the costlier case: writing to the prompt cache can cost more than plain input.
        stored = replace(usage, cache_write_tokens=read)
        return max(usage, stored, key=lambda each: (self.price and self.price.of(each)) or 0)

    def _prompt_bytes(self, job: Job) -> int:
        try:
            return len((self.instructions + self._prompt(job).text).encode())
        except RequestRejected:  # `score` will say why, and make no call.
            return 0
