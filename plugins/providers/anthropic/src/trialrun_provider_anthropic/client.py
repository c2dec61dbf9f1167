"""The SDK's client for a provider block."""

import os
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import anthropic
import httpx2

from trialrun_core import ProviderSettings

_certificates = cache(httpx2.create_ssl_context)  # Loading them takes longer than a local call.


def make_client(endpoint: ProviderSettings) -> anthropic.AsyncAnthropic:
    # Always a key, or the SDK would send the user's own login to this endpoint.
    key = (endpoint.credential() or "").strip() or "none"
    # The SDK adds the headers in this variable, which may be meant for another service.
    ambient = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    headers: dict[str, Any] = {
        line.partition(":")[0].strip(): anthropic.omit for line in ambient if ":" in line
    }
    if endpoint.bearer_token_env:
        headers["Authorization"] = f"Bearer {key}"
    else:  # Some gateways read only this header.
        headers |= {"X-Api-Key": key, "Authorization": anthropic.omit}
    url = urlsplit(endpoint.base_url)
    path = url.path.rstrip("/").removesuffix("/v1")  # The SDK adds it.
    return anthropic.AsyncAnthropic(
        auth_token=key,
        base_url=url._replace(path=path, query="").geturl(),
        default_query=dict(parse_qsl(url.query)),
        default_headers={**headers, **endpoint.headers},
        max_retries=0,
        # Only a backstop: trials and judges have their own limits.
        timeout=httpx2.Timeout(1800, connect=15),
        # A redirect would carry the block's headers to a host that the user did not name.
        # The SDK's own class sets TCP keep-alive, without which a long reply can be dropped.
        http_client=anthropic.DefaultAsyncHttpxClient(
            verify=_certificates(), follow_redirects=False
        ),
    )
