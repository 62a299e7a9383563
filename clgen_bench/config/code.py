"""Which code is a user's own, how a file of it is loaded, and how its errors are shown."""

import hashlib
import json
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import invalidate_caches
from importlib.metadata import Distribution
from importlib.util import decode_source, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType, TracebackType

from clgen_bench.errors import RunFailed, StrategyError, UserError

_LIBRARIES = {"clgen_bench", "avalanche", "torch", "torchvision", "timm", "diffusers", "numpy"}
"""Not the user's own, even if installed from a clone."""
SOURCE = "__clgen_source__"
"""The attribute of a module that we have loaded which has the text that was run."""
_FILE_PREFIX = "clgen_user_"


def is_own(name: str, file: str | None = None) -> bool:
    """Whether a module is not Python's or a published library's. One from a notebook has no file."""
    package = name.partition(".")[0]
    if package in _LIBRARIES or (package in sys.stdlib_module_names and package != "__main__" and not file):
        return False
    if file is None:
        module = sys.modules.get(name)
        file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [])), None)
    return file is None or package == "__main__" or _is_own_file(file)


@cache
def _is_own_file(file: str) -> bool:
    path = Path(file).resolve()
    if path.is_relative_to(Path(__file__).resolve().parent.parent):
        return False
    installed = any(path.is_relative_to(folder) for folder in (*_library_folders(), *_installed_elsewhere()))
    return not installed or any(path.is_relative_to(package) for package in _installed_from_source())


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return [Path(folder).resolve() for folder in folders]


@cache
def _installed_from_source() -> set[Path]:
    """What pip installed from a folder or a repository (PEP 610) can change under one version number."""
    origins = (origin for folder in _import_folders() for origin in folder.glob("*.dist-info/direct_url.json"))
    changeable = (each for each in origins if json.loads(each.read_bytes()).keys() & {"dir_info", "vcs_info"})
    return {package for origin in changeable for package in _packages_of(origin.parent)}


@cache
def _installed_elsewhere() -> set[Path]:
    """By `pip install --target`, into a folder that may hold the user's files too."""
    records = (each for folder in _import_folders() - {*_library_folders()} for each in folder.glob("*.dist-info"))
    return {package for record in records for package in _packages_of(record)}


def _import_folders() -> set[Path]:
    return {*_library_folders(), *(Path(entry).resolve() for entry in sys.path)}


def _packages_of(record: Path) -> set[Path]:
    tops = {file.parts[0] for file in Distribution.at(record).files or []}
    return {record.parent / top for top in tops - _LIBRARIES - {".."}}


class _FileFolder(str):
    """Marks the entry of `sys.path` that lets a loaded file import the files beside it."""


def load_file(file: str) -> ModuleType:
    """Run a file, and with it the files beside it that it imports: each once, until `forget_files`."""
    path = Path(file).expanduser().resolve()
    name = _FILE_PREFIX + hashlib.sha256(bytes(path)).hexdigest()[:12]
    spec = spec_from_file_location(name, path)
    if spec is None or not path.is_file():
        raise UserError(f"there is no Python file {file}")
    if name in _loaded and name in sys.modules:
        return sys.modules[name]
    _require_no_namesake(path.parent)
    sys.path.append(_FileFolder(path.parent))
    module = sys.modules[name] = module_from_spec(spec)
    with importing_afresh(), showing_errors():
        setattr(module, SOURCE, decode_source(path.read_bytes()))
        exec(compile(getattr(module, SOURCE), path, "exec"), vars(module))
    _loaded.add(name)
    return module


def _require_no_namesake(folder: Path) -> None:
    """Python knows one module by a name, so the files of this folder would get another folder's."""
    for name in sorted(_imported_for_files):
        file = Path(getattr(sys.modules.get(name), "__file__", None) or folder / f"{name}.py")
        for namesake in (folder / f"{name}.py", folder / name / "__init__.py"):
            if namesake.is_file() and namesake != file:
                raise UserError(f"one run cannot import both {file} and {namesake}; rename one of them")


_loaded: set[str] = set()
_imported_for_files: set[str] = set()


def forget_files() -> None:
    """Or the next file would get the `losses.py` of the last one, or its own as it was before an edit."""
    sys.path[:] = [entry for entry in sys.path if not isinstance(entry, _FileFolder)]
    _loaded.clear()
    while _imported_for_files:
        sys.modules.pop(_imported_for_files.pop(), None)


@contextmanager
def importing_afresh() -> Iterator[None]:
    before, writes = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # Python's cache misses an edit that is made within a second
    invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes
        beside = tuple(str(Path(entry, "_"))[:-1] for entry in sys.path if isinstance(entry, _FileFolder))
        for name in sys.modules.keys() - before:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if file.startswith(beside) and is_own(name) and not name.startswith("clgen_"):
                _imported_for_files.add(name)


class FileScope:
    """The files that are loaded inside it stay apart from the others, so each side keeps its own `utils.py`."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def entered(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        folders: list[str] = [entry for entry in sys.path if isinstance(entry, _FileFolder)]
        names = [name for name in sys.modules if name in _imported_for_files or name.startswith(_FILE_PREFIX)]
        modules = {name: sys.modules.pop(name) for name in names}
        sys.path[:] = [entry for entry in sys.path if not isinstance(entry, _FileFolder)] + self._folders
        sys.modules.update(self._modules)
        _imported_for_files.clear()
        _imported_for_files.update(name for name in self._modules if not name.startswith(_FILE_PREFIX))
        self._folders, self._modules = folders, modules


def explanation(error: BaseException) -> str:
    """The traceback from the user's first line down to the one that raised, or all of it if none is theirs."""
    start = _first_users_frame(error) or error.__traceback__
    return "".join(traceback.format_exception(type(error), error, start)).rstrip()


def users_lines(error: BaseException) -> str:
    """The traceback without the libraries' frames, if some are the user's."""
    own = [each for each in traceback.walk_tb(error.__traceback__) if _is_users_frame(each[0].f_globals)]
    return "".join([*traceback.StackSummary.extract(own).format(), str(error)]) if own else explanation(error)


def raised_by_user(error: BaseException) -> bool:
    return _first_users_frame(error) is not None


def _first_users_frame(error: BaseException) -> TracebackType | None:
    """Not counting the script that called us, since a traceback begins where it is caught."""
    frame = error.__traceback__
    while frame and not _is_users_frame(frame.tb_frame.f_globals):
        frame = frame.tb_next
    return frame


def _is_users_frame(namespace: dict[str, str]) -> bool:
    return is_own(namespace.get("__name__", "builtins"), namespace.get("__file__"))


@contextmanager
def showing_errors() -> Iterator[None]:
    """An exception in a user's code, before anything has been trained, is a mistake like any other."""
    try:
        yield
    except (UserError, RunFailed):
        raise
    except Exception as error:
        if isinstance(error, OSError) and not raised_by_user(error):
            raise
        raise StrategyError(f"the code raised {type(error).__name__}\n{explanation(error)}") from error
