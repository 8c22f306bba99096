"""HTTP requests to addresses that strangers choose: image URLs and webhooks."""

import asyncio
from collections.abc import Mapping

from workers.outbound.addresses import Failure, PrivateAddress, check_url, is_public
from workers.settings.networks import Networks

__all__ = ["Failure", "PrivateAddress", "check_url", "is_public", "post"]


def post(url: str, body: bytes, headers: Mapping[str, str], *, allowed: Networks, seconds: float) -> None:
    """`Client.post`, for a thread that runs no event loop."""
    from workers.outbound.client import open_client  # Slow to import, and most commands only check URLs.

    async def send() -> None:
        async with open_client(allowed, seconds) as client:
            await client.post(url, body, headers)

    asyncio.run(send())
