"""The SDK's client for a provider block."""

import os
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from trialrun_core import ProviderSettings

TIMEOUT = 1800.0
"""Only a backstop: trials and judges have their own limits."""

_certificates = cache(httpx2.create_ssl_context)  # Loading them takes longer than a local call.


def make_client(endpoint: ProviderSettings) -> openai.AsyncOpenAI:
    key = (endpoint.credential() or "").strip()
    url = urlsplit(endpoint.base_url)
    path = url.path.rstrip("/")
    version = endpoint.azure.api_version if endpoint.azure else None
    if endpoint.type == "azure":
        path += "" if "/openai" in path else "/openai"
        path += "/v1" if path.endswith("/openai") and not version else ""

    # The SDK adds these from its own variables, which may be meant for another service.
    ambient = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    unwanted = [line.partition(":")[0].strip() for line in ambient if ":" in line]
    unwanted += ["OpenAI-Organization", "OpenAI-Project"]
    headers: dict[str, Any] = dict.fromkeys(unwanted, openai.omit)
    # Always a key, or the SDK would send OPENAI_API_KEY to this endpoint.
    key = key or "none"
    options: dict[str, Any] = {
        "base_url": url._replace(path=path, query="").geturl(),
        "default_query": dict(parse_qsl(url.query)),
        "default_headers": headers,
        "max_retries": 0,
        "timeout": httpx2.Timeout(TIMEOUT, connect=15),
        # A redirect would carry the block's headers to a host that the user did not name.
        "http_client": openai.DefaultAsyncHttpxClient(
            verify=_certificates(), follow_redirects=False
        ),
    }
    if endpoint.type == "azure" and version:
        options["azure_ad_token" if endpoint.bearer_token_env else "api_key"] = key
        headers |= endpoint.headers
        return openai.AsyncAzureOpenAI(api_version=version, **options)
    headers["Authorization"] = f"Bearer {key}"
    if endpoint.type == "azure" and not endpoint.bearer_token_env:
        headers["api-key"] = key
    headers |= endpoint.headers
    return openai.AsyncOpenAI(api_key=key, **options)
