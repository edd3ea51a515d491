"""What in a piece of source can change a result: no layout, docstring, annotation, import or message."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lim.store.paths import digest

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
#: Calls that only tell the user something.
_TELLERS = ("print", "sys.exit", "warnings.warn", "lim.progress.progress")
#: These read variables without naming them.
_READERS = ("eval", "exec", "locals", "vars")
_SILENT_FIELDS = ("annotation", "returns", "type_comment", "type_params", "ctx", "kind")


class Essence:
    """Statements as a digest in which each global name is a gap, with the names that fill the gaps."""

    def __init__(
        self, statements: Sequence[ast.AST], names: Mapping[str, list[str]], imported: Callable[[Any], dict[str, str]]
    ) -> None:
        """`names` maps a module's globals to dotted names, and `imported` does so for an import statement."""
        #: Dotted names, in order of use.
        self.uses: list[str] = []
        #: Every word that may name a method or a field.
        self.words: set[str] = set()
        self._imported = imported
        self._read: set[str] = set()
        self._texts: list[tuple[str, ast.AST, Any, list[Any]]] = []
        tree = self._of(list(statements), names)
        # A text that is put into a variable counts only if more than a message reads the variable.
        while wanted := [text for text in self._texts if self._read & {text[0], *_READERS} and not text[3]]:
            for name, value, scope, gap in wanted:
                gap += [name, self._of(value, scope)]
        self.digest = digest(_without_gaps(tree))

    def _of(self, node: Any, scope: Mapping[str, list[str]]) -> Any:
        """A syntax tree as JSON. Empty fields are left out, because new Python versions add them."""
        match node:
            case list():
                return [self._of(item, scope) for item in node]
            case ast.Name() | ast.Attribute():
                return self._of_name(node, scope)
            case ast.Constant(value=value):
                text = value if isinstance(value, str) else ""
                self.words.add(text)
                for name in re.findall(r"@(\w+)", text):  # a variable in a pandas query
                    self._of_name(ast.Name(name, ast.Load()), scope)
                return repr(value)
            case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Expr(value=ast.Constant()):
                return []
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return self._of(ast.Assign([target], value), scope)
            case ast.AnnAssign(target=ast.Name(id=name)):  # a dataclass's field, unless it is a local
                return [] if scope.get(name) == [] else name
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if scope.get(name) == [] and _is_text(value):
                gap: list[Any] = []
                self._texts.append((name, value, scope, gap))
                return gap
            case ast.AugAssign(target=ast.Name(id=name)):
                self._read.add(name)
            case ast.Assert(test=test):
                return ["Assert", self._of(test, scope)]
            case ast.Raise(exc=ast.Call(func=error)) if not self._is_caught(error, scope):
                return ["Raise", self._of(error, scope)]
            case ast.Call(func=function) if _dotted(function, scope) in _TELLERS and not _writes_a_file(node, scope):
                given = [*node.args, *(keyword.value for keyword in node.keywords)]
                return [self._of(part, scope) for part in (function, *given) if not _is_text(part)]
            case ast.Call(func=function, keywords=keywords) if _dotted(function, scope) == "pydantic.Field":
                node = ast.Call(function, node.args, [one for one in keywords if one.arg != "description"])
            case ast.FunctionDef() | ast.Lambda():
                outside = [getattr(node, "name", ""), getattr(node, "decorator_list", []), node.args]
                return ["def", self._of(outside, scope), self._of(node.body, self._inside(node, scope))]
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return [self._of(node.generators[0].iter, scope), self._of_fields(node, self._inside(node, scope))]
        return self._of_fields(node, scope) if isinstance(node, ast.AST) else repr(node)

    def _of_fields(self, node: ast.AST, scope: Mapping[str, list[str]]) -> list[Any]:
        fields = ((name, value) for name, value in ast.iter_fields(node) if name not in _SILENT_FIELDS)
        return [type(node).__name__, *([name, self._of(v, scope)] for name, v in fields if v not in (None, []))]

    def _of_name(self, node: ast.expr, scope: Mapping[str, list[str]]) -> Any:
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        self.words.update(attributes)
        if not isinstance(node, ast.Name):
            return [self._of(node, scope), *attributes]
        if isinstance(node.ctx, ast.Load):
            self._read.add(node.id)
            if meanings := scope.get(node.id):
                self.uses += [".".join([meaning, *attributes]) for meaning in meanings]
                return len(meanings)
        return ".".join([node.id, *attributes])

    def _inside(self, function: ast.AST, scope: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """The scope within a function or a comprehension, in which a local has no dotted name."""
        own: dict[str, list[str]] = {}
        shared: list[str] = []
        waiting = list(ast.iter_child_nodes(function))
        for node in waiting:  # grows as it is read
            match node:
                case ast.arg(arg=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    own.setdefault(name, [])
                case ast.Name(id=name, ctx=ast.Store()):
                    own.setdefault(name, [])
                case ast.Global(names=names):
                    shared += names
                case ast.Import() | ast.ImportFrom():
                    for name, meaning in self._imported(node).items():
                        own.setdefault(name, []).append(meaning)
                case _ if not isinstance(node, (ast.Lambda, *_COMPREHENSIONS)):
                    waiting.extend(ast.iter_child_nodes(node))
        return {**scope, **{name: meanings for name, meanings in own.items() if name not in shared}}

    def _is_caught(self, error: ast.expr, scope: Mapping[str, list[str]]) -> bool:
        """Whether it is an exception that lim defines for its own use, whose text may end up in a table."""
        return (name := _dotted(error, scope)).startswith("lim.") and not name.startswith("lim.errors.")


def _dotted(node: ast.expr, scope: Mapping[str, list[str]]) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value, scope)}.{node.attr}"
    return next(iter(scope.get(node.id, [node.id])), "") if isinstance(node, ast.Name) else ""


def _writes_a_file(call: ast.Call, scope: Mapping[str, list[str]]) -> bool:
    return any(
        one.arg == "file" and _dotted(one.value, scope) not in ("sys.stderr", "sys.stdout") for one in call.keywords
    )


def _is_text(node: ast.expr) -> bool:
    match node:
        case ast.JoinedStr() | ast.Constant(value=str()):
            return True
        case ast.IfExp(body=one, orelse=other) | ast.BinOp(left=one, op=ast.Add(), right=other):
            return _is_text(one) and _is_text(other)
    return False


def _without_gaps(tree: Any) -> Any:
    return [_without_gaps(part) for part in tree if part != []] if isinstance(tree, list) else tree
