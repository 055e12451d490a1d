"""JSON over HTTP, for the endpoints that a user configures: judge, embedder and webhook."""

import http.client
import json
import os
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from urllib.parse import urlsplit

from memfw.errors import InvalidInput, Unavailable

ATTEMPTS = 3
_MAX_REPLY = 64 * 1024 * 1024


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the text and the key to a host that nobody chose."""

    def redirect_request(self, *_: object) -> None:
        return None


def check_url(url: object) -> str:
    try:
        if (
            isinstance(url, str)
            and url.startswith(("http://", "https://"))
            and urlsplit(url).hostname
        ):
            return url
    except ValueError:
        pass
    raise InvalidInput(f"expected an http or https URL, not {url!r:.60}")


def bearer(url: str, key: str | None, variable: str) -> dict[str, str]:
    """The header for `key`, or else for `variable`. OpenAI's key goes to OpenAI alone."""
    is_openai = url.startswith("https://api.openai.com/")
    key = key or os.environ.get(variable) or (os.environ.get("OPENAI_API_KEY") if is_openai else "")
    return {"Authorization": f"Bearer {key.strip()}"} if key else {}


def post(url: str, body: object, headers: Mapping[str, str], timeout: float) -> bytes:
    """Tries again after a time-out, a broken connection, a 429 or a 5xx."""
    request = urllib.request.Request(
        check_url(url), json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
    )
    for attempt in range(ATTEMPTS):
        time.sleep(0.25 * attempt**2)
        try:
            with urllib.request.build_opener(_NoRedirect).open(request, timeout=timeout) as reply:
                return bytes(reply.read(_MAX_REPLY))
        except urllib.error.HTTPError as error:
            cause = f"status {error.code}"
            if error.code != 429 and error.code < 500:
                break
        except (ValueError, http.client.InvalidURL):
            # Python's message would quote the key, or the URL's path.
            cause = "its URL or key has a character that HTTP does not allow"
            break
        except (OSError, http.client.HTTPException) as error:
            cause = str(getattr(error, "reason", error))
    # The path is left out because a webhook's is often its secret.
    raise Unavailable(f"the request to {urlsplit(url).hostname} failed: {cause}")
