"""The embedded model: llama.cpp in this process, so that no data leaves the machine."""

import asyncio
import math
import os
import re
import secrets
import threading
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from greenroom.isolation.threads import Lane
from greenroom.isolation.timeouts import pause_timeout, report_model_loading
from greenroom.models.base import Json, Reply, Request
from greenroom.models.chat import build_chat_body, read_chat
from greenroom.models.usage import read_openai_usage
from greenroom.models.weights import fetch_weights, identify_weights
from greenroom.spec.errors import ModelError, UsageError, describe
from greenroom.spec.fingerprints import compute_local_model_identity
from greenroom.spec.values import plain

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
CONTEXT = 8192

_one_at_a_time = threading.Lock()
# The tokenizer would read these as the end of a turn, wherever they stand.
_CONTROL_TOKEN = re.compile(r"<(?=\|\w+\|>|/?think>)")


class LocalModel:
    gives_odds = True
    address = ""

    def __init__(self, source: str, params: Json) -> None:
        self._source = source or DEFAULT
        self._params = params
        self._failure: ModelError | None = None
        self.name = f"local:{self._source}"
        file = Path(self._source).expanduser()
        if not file.is_file() and not re.fullmatch(
            r"\w[\w.-]*/[\w.-]+(?<!\.gguf)(/[^@]+)?(@[\w.-]+)?", self._source
        ):
            raise UsageError(f"'{source}' is neither a GGUF file nor a repository (owner/name).")
        self.identity = compute_local_model_identity(*identify_weights(self._source), params)

    async def complete(self, request: Request) -> Reply:
        abandoned = threading.Event()
        with pause_timeout(), Lane() as lane:
            try:
                body = await lane.call(lambda: self._generate(self._write(request), abandoned))
            except asyncio.CancelledError:
                abandoned.set()
                raise
        if error := body.get("error"):
            raise ModelError(f"{self.name} failed: {error.get('message', error)}")
        usage = read_openai_usage(body, self.name)
        usage.cost = 0.0
        if not request.odds:
            return read_chat(body, usage, may_be_cut=request.brief is not None)
        odds: dict[str, float] = defaultdict(float)
        for token in body["choices"][0]["logprobs"]["content"][:1]:
            for option in token["top_logprobs"]:
                odds[option["token"].strip().lower()] += math.exp(option["logprob"])
        return Reply(max(odds, key=odds.__getitem__, default=""), usage, odds)

    async def close(self) -> None:
        """Keep the weights loaded: they take seconds to read, and the next run may want them."""

    def _write(self, request: Request) -> Json:
        messages = [
            {**message, "content": _CONTROL_TOKEN.sub("< ", plain(message["content"]))}
            for message in request.messages
        ]
        if "smollm3" in self._source.lower():
            # Without this its template adds today's date, and verdicts would drift by the day.
            system = messages.pop(0)["content"] if messages[0]["role"] == "system" else ""
            messages.insert(
                0, {"role": "system", "content": f"{system} /system_override /no_think"}
            )
        body: Json = {"temperature": 0, "max_tokens": request.brief or 512, **self._params}
        if request.seed:
            body |= {"temperature": body["temperature"] or 0.7, "seed": request.seed}
        body |= build_chat_body(messages, request.schema, is_strict=True)
        body |= {"chat_template_kwargs": {"enable_thinking": False}}
        return (
            body | {"max_tokens": 1, "logprobs": True, "top_logprobs": 20} if request.odds else body
        )

    def _generate(self, body: Json, abandoned: threading.Event) -> Json:
        with _one_at_a_time:
            if abandoned.is_set():
                return {}
            if self._failure:
                raise self._failure
            try:
                with report_model_loading():
                    server = _load(self._source)
            except Exception as error:  # the hub, the disk and llama.cpp each have their own
                self._failure = ModelError(f"{self.name} cannot be loaded: {describe(error)}")
                raise self._failure from error
            try:
                return dict(server.handle_chat_completions(body))
            except RuntimeError as error:
                raise ModelError(f"{self.name} failed: {error}") from error


@cache
def _load(source: str) -> Any:
    # Threads that spin while they wait for each other are many times slower on busy cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    import psutil
    import xllamacpp

    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 64
    threads = min(psutil.cpu_count(logical=False) or 1, usable)
    params = xllamacpp.CommonParams()
    params.model.path = str(fetch_weights(source))
    params.n_ctx = int(os.environ.get("GREENROOM_LOCAL_CONTEXT", CONTEXT))
    params.n_parallel = 1
    params.cache_ram_mib = 512
    params.verbosity = 0
    params.warmup = False
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    # It always opens a loopback port. Nothing uses that, and nothing else may.
    params.api_keys = [secrets.token_hex(16)]
    params.ui = False
    return xllamacpp.Server(params)
