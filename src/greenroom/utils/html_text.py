"""Converting an HTML message to the text that a reader sees."""

import re
from html.parser import HTMLParser

_BLOCKS = re.compile(r"p|div|br|li|ul|ol|tr|table|h[1-6]|blockquote|pre|hr")
_MARKUP = re.compile(rf"</\w+>|<({_BLOCKS.pattern}|img)(\s[^<>]*)?/?>", re.IGNORECASE)


def convert_html_to_text(body: str) -> str:
    """Return what a reader sees of HTML. A body that is plain text already stays as it is."""
    if not _MARKUP.search(body):
        return body.strip()
    parser = _TextExtractor()
    parser.feed(body.replace("<![", "<!"))  # the parser refuses the marked sections of e-mails
    parser.close()
    lines = (line.strip() for line in "".join(parser.pieces).split("\n"))
    return "\n".join(filter(None, lines))


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._link = ""
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_hidden = tag in ("script", "style")
        if tag == "a":
            self._link = dict(attrs).get("href") or ""
        marks = {"img": "[image]", "td": " ", "th": " "}
        self.pieces.append("\n" if _BLOCKS.fullmatch(tag) else marks.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        if tag == "a" and self._link.startswith("http") and self._link not in self.pieces[-1]:
            self.pieces.append(f" ({self._link})")
        elif _BLOCKS.fullmatch(tag):
            self.pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.pieces.append(data.replace("\xa0", " "))
