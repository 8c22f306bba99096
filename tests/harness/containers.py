"""The Dockerfile's instructions, and processes that stand in for containers of its image."""

import shlex

from tests.harness.system import Ndr
from tests.harness.tools import CHECKOUT


def instructions():
    """Each as its keyword and its words."""
    lines = (CHECKOUT / "deploy/Dockerfile").read_text().splitlines()
    return [(words[0], words[1:]) for line in lines if (words := shlex.split(line, comments=True))]


def container(folder, variables):
    """The `ndr` command with the image's variables and these, in a data folder of its own, on a loopback port."""
    folder.mkdir(parents=True)
    ndr = Ndr(folder)
    image = dict(pair.split("=", 1) for keyword, words in instructions() if keyword == "ENV" for pair in words)
    kept = {name: value for name, value in ndr.environment.items() if not name.startswith("AWS_")}
    places = {"NDR_DATA_DIR": ndr.data, "NDR_PORT": ndr.port, "NDR_HOST": "127.0.0.1", "NDR_WORKERS": 1}
    settings = {name: value for name, value in image.items() if name.startswith("NDR_")} | variables | places
    ndr.environment.clear()
    ndr.environment.update(kept | {name: str(value) for name, value in settings.items()})
    return ndr
