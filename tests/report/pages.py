"""Reading a report back."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self._text, self._in_cell = [], [], [], False
        self.feed(html)
        self.text = " ".join("".join(self._text).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        self._text.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data

    def row(self, *first_cells):
        return next(row for row in self.rows if tuple(row[: len(first_cells)]) == first_cells)

    @property
    def images(self):
        return [attrs for tag, attrs in self.tags if tag == "img"]
