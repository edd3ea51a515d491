"""A user's own prompt: a Jinja template that gets `question` and `documents`, and can reach nothing else."""

from pathlib import Path

from jinja2 import StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from lim.errors import LimError
from lim.formats.text import read_text
from lim.instruments.retrieval.records import Passage


class Template:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined).from_string(read_text(path, 1))
        except TemplateSyntaxError as error:
            raise LimError(f"{path}, line {error.lineno}: {error.message}") from None
        usual = self("Who rows?", ("Ann rows.", "Bo sings."))
        if usual == self("Who sings?", ("Ann rows.", "Bo sings.")):
            raise LimError(f"{path}: does not show the question; write {{{{ question }}}} where it goes")
        if usual == self("Who rows?", ("Bo sings.", "Ann rows.")):
            how = "{% for document in documents %}{{ document.text }}{% endfor %}"
            raise LimError(f"{path}: does not show the documents in their order; write, for example, {how}")

    def __call__(self, question: str, items: tuple[str, ...]) -> str:
        documents = [
            {"title": item.heading, "text": item.text} if isinstance(item, Passage) else {"title": "", "text": item}
            for item in items
        ]
        try:
            return self._jinja.render(question=question, documents=documents)
        except Exception as error:  # a template can divide by zero as well as misspell a name
            given = "it gets `question` and `documents`, each with `title` and `text`"
            empty = "" if items else ", and the control has no documents: allow for that, or pass --no-controls"
            raise LimError(f"{self.path}: {error}; {given}{empty}") from None
