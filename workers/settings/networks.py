"""A setting that lists networks, such as 10.1.0.0/16,192.168.0.7."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated

from pydantic import BeforeValidator
from pydantic_settings import NoDecode


def _parse(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return tuple(ip_network(each, strict=False) for each in value.replace(",", " ").split())
    except ValueError:
        raise ValueError("write addresses or networks, not names, such as 127.0.0.1,10.1.0.0/16") from None


Networks = Annotated[tuple[IPv4Network | IPv6Network, ...], NoDecode, BeforeValidator(_parse)]
