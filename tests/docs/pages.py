"""The project's Markdown pages, parsed."""

import re
from dataclasses import dataclass
from functools import cached_property

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from tests.harness.tools import CHECKOUT


def _plain(node):
    return "".join(each.content for each in node.walk() if each.type in ("text", "code_inline"))


@dataclass(frozen=True)
class Page:
    name: str  # its path in the checkout

    @property
    def path(self):
        return CHECKOUT / self.name

    @cached_property
    def text(self):
        return self.path.read_text(encoding="utf-8")

    @cached_property
    def _tree(self):
        return SyntaxTreeNode(MarkdownIt().enable("table").parse(self.text))

    def _nodes(self, *types):
        return [node for node in self._tree.walk() if node.type in types]

    def blocks(self, language=None):
        return [node.content for node in self._nodes("fence", "code_block") if language in (None, node.info)]

    def spans(self):
        return [node.content for node in self._nodes("code_inline")]

    def links(self):
        return [node.attrs.get("href") or node.attrs["src"] for node in self._nodes("link", "image")]

    def anchors(self):
        """As GitHub makes them of the headings."""
        return [re.sub(r"[^\w -]", "", _plain(node).lower()).replace(" ", "-") for node in self._nodes("heading")]

    def rows(self, *headings):
        """The cells, as Markdown, of each table whose header starts with these."""
        for table in self._nodes("table"):
            header, *rows = ([cell.children[0].content for cell in row] for part in table for row in part)
            if tuple(header[: len(headings)]) == headings:
                yield from rows


@dataclass(frozen=True)
class Example:
    """The one block of a page that holds these words."""

    page: str
    words: str

    @property
    def code(self):
        found = [block for block in Page(self.page).blocks() if self.words in block]
        assert len(found) == 1, f"{len(found)} blocks of {self.page} hold {self.words!r}"
        return found[0]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


DOCS = [Page(f"docs/{path.name}") for path in sorted(CHECKOUT.glob("docs/*.md"))]
PAGES = [Page("README.md"), Page("CONTRIBUTING.md"), *DOCS]
