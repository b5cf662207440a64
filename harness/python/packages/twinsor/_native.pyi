from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import final

from typing_extensions import Self, TypeAlias

_Path: TypeAlias = str | PathLike[str]
_Encoded: TypeAlias = tuple[str, str, list[int], bytes]

__all__ = ["VERSION", "Golden", "Judge", "explain", "publish", "run_command", "safetensors"]

VERSION: str

@final
class Golden:
    def __new__(cls, record: str, tensors: list[_Encoded]) -> Self: ...
    @staticmethod
    def read(path: _Path, content: str) -> Golden | None: ...
    def write(self, path: _Path) -> None: ...
    @property
    def nbytes(self) -> int: ...

@final
class Judge:
    def __new__(cls, tolerance: str, file: str, line: int) -> Self: ...
    def arithmetics(self, dtypes: list[str]) -> set[str]: ...
    def judge(
        self,
        golden: Golden,
        current: list[_Encoded],
        inputs: list[_Encoded],
        more: Callable[[set[str]], Golden | None] | None,
    ) -> str: ...

def explain(outcome: str) -> str: ...
def publish(run: str, root: _Path, folder: _Path | None) -> tuple[str, Path | None, str]: ...
def run_command(words: list[str], module: _Path, python: _Path, torch: _Path | None) -> int: ...
def safetensors(tensors: list[_Encoded]) -> bytes: ...
