"""Tickets let a browser read one path where it cannot set a header: `EventSource`, links, images.

A ticket is the request's `Authorization` header, encrypted together with a path and a time. So it
shows no secret in a URL, works on every gateway of a store, and dies with the credentials in it.
A browser never adds one to a request by itself, so another site cannot borrow it.
"""

import hmac
import json
from base64 import urlsafe_b64encode
from datetime import datetime
from typing import NamedTuple

from cryptography.fernet import Fernet, InvalidToken

from midturn.bus.bus import EventBus, logs_of


class SignIn(NamedTuple):
    authorization: str
    path: str
    expires_at: datetime

    async def seal(self, bus: EventBus) -> str:
        fields = json.dumps([self.authorization, self.path, self.expires_at.isoformat()])
        return (await _cipher(bus)).encrypt(fields.encode()).decode()


async def unseal(bus: EventBus, sealed: str) -> SignIn | None:
    """None unless a gateway of this store made it."""
    try:
        authorization, path, expires_at = json.loads((await _cipher(bus)).decrypt(sealed.encode()))
    except InvalidToken:
        return None
    return SignIn(authorization, path, datetime.fromisoformat(expires_at))


async def _cipher(bus: EventBus) -> Fernet:
    secret = await logs_of(bus).store.secret()
    return Fernet(urlsafe_b64encode(hmac.digest(secret.encode(), b"gateway tickets", "sha256")))
