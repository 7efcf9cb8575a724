"""Plain .py files from --plugins-dir. They are read anew with every conf, so that an edit takes effect."""

import codecs
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import CodeType, ModuleType

from pumice.errors import InputError

_PREFIX = "_pumice_plugins_dir_"
_on_path: list[str] = []


class _FreshLoader(SourceFileLoader):
    """Always reads the source: Python's bytecode cache misses an edit within one second that keeps a file's size."""

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise SyntaxError("Python cannot read UTF-16; save the file as UTF-8", (self.path, 1, 0, ""))
        return self.source_to_code(source, self.path)


def python_files(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir())
        return [path for path in paths if path.suffix == ".py" and not path.name.startswith(".") and path.is_file()]
    except OSError as error:
        raise InputError(f"--plugins-dir {folder}: {error.strerror}; name a folder of .py files") from None


def plugin_files(folder: Path) -> list[Path]:
    """The folder's Python files, without helpers (`_name.py`) and tests."""
    return [path for path in python_files(folder) if not path.name.startswith(("_", "test_", "conftest."))]


def open_folder(folder: Path) -> None:
    """Let the folder's files import each other, and forget what was imported from it or from an earlier folder."""
    for name, module in list(sys.modules.items()):
        if isinstance(getattr(getattr(module, "__spec__", None), "loader", None), _FreshLoader):
            del sys.modules[name]
    for earlier in _on_path:
        sys.path_importer_cache.pop(earlier, None)
        if earlier in sys.path:
            sys.path.remove(earlier)
    location = str(folder.absolute())
    _on_path[:] = [location]
    sys.path.append(location)  # last, so that a file called random.py hides nothing
    sys.path_importer_cache[location] = FileFinder(location, (_FreshLoader, [".py"]))


def import_file(path: Path) -> ModuleType:
    name = _PREFIX + path.stem.replace(".", "_")
    loader = _FreshLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module
