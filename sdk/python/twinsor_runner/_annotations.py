"""Whether an argument has the type that its parameter is annotated with.

Annotations are read as text, since Python 3.9 cannot evaluate `int | None`, and a library's
types may be imported for the type checker alone.
"""

from __future__ import annotations

import ast
import inspect
from typing import Any

_PLAIN: dict[str, tuple[type, ...]] = {
    "None": (type(None),),
    "NoneType": (type(None),),
    "bool": (bool,),
    "int": (int,),
    "float": (float, int),
    "complex": (float, int),
    "str": (str,),
}
# The annotations that admit each tagged form of the wire.
_TAGGED = {"float": ("float", "complex"), "complex": ("complex",), "memory_format": ("str",)}
_LISTS = ("list", "List", "Sequence", "Iterable")


class Annotation:
    def __init__(self, annotation: Any, namespace: dict[str, Any]) -> None:
        """`namespace` is where an alias is looked up."""
        is_text = isinstance(annotation, str)
        self.text: str = annotation if is_text else inspect.formatannotation(annotation)
        self._namespace = namespace
        self._tree: ast.expr | None = None
        try:
            if annotation is not inspect.Parameter.empty:
                self._tree = ast.parse(self.text, mode="eval").body
        except SyntaxError:
            pass

    def admits(self, argument: Any) -> bool:
        """`argument` is as on the wire."""
        return self._tree is None or self._admits(self._tree, argument)

    def _admits(self, node: ast.expr, argument: Any) -> bool:
        if isinstance(node, ast.BinOp):
            return self._admits(node.left, argument) or self._admits(node.right, argument)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return Annotation(node.value, self._namespace).admits(argument)
        items: list[ast.expr] = []
        if isinstance(node, ast.Subscript):
            items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            node = node.value
        name = ast.unparse(node).rpartition(".")[2]
        if name in ("Optional", "Union"):
            is_none = name == "Optional" and argument is None
            return is_none or any(self._admits(item, argument) for item in items)
        if name == "Literal":
            return repr(argument) in map(ast.unparse, items)
        if name in _LISTS:
            return isinstance(argument, list) and all(
                self._admits(item, each) for item in items for each in argument
            )
        if name in _PLAIN:
            if isinstance(argument, dict):
                return any(name in _TAGGED.get(tag, ()) for tag in argument)
            return type(argument) in _PLAIN[name]
        alias = self._namespace.get(name)
        if name in ("Any", "object", "tuple", "Tuple"):
            return True
        if alias is not None and isinstance(node, ast.Name):
            return Annotation(alias, {}).admits(argument)
        # Any other type is the library's: its tensor, or its dtype.
        return isinstance(argument, dict) and ("tensor" in argument or "dtype" in argument)
