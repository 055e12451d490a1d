"""Joins the topic files, the memfw_pl package and the exemplars into the extension script.

Standard library only, so that `make install-ext` needs nothing installed.
"""

import base64
import hashlib
import json
import re
import struct
import zlib
from pathlib import Path

import memfw_pl
from memfw_pl.ledger.trust import LEVELS

HERE = Path(__file__).parent

# Serves the package from memory. A connection that outlives an upgrade drops the old modules.
LOADER = """\
import base64, importlib, importlib.util, json, sys, zlib
sources = json.loads(zlib.decompress(base64.b64decode("{packed}")))

class Finder:
    def find_spec(self, name, path, target=None):
        if name in sources:
            return importlib.util.spec_from_loader(name, self, is_package=sources[name][0])
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        exec(compile(sources[module.__name__][1], module.__name__, "exec"), vars(module))

for name in [name for name in sys.modules if name.partition(".")[0] == "memfw_pl"]:
    del sys.modules[name]
sys.meta_path.insert(0, Finder())
GD["{key}"] = importlib.import_module("memfw_pl.server").call"""

CALL = '(GD.get("{key}") or plpy.execute("SELECT memfw._load()") and GD["{key}"])'


def extension_files() -> dict[str, str]:
    """The files for the server's extension folder, by name."""
    control = (HERE / "memfw.control").read_text(encoding="utf-8")
    (version,) = re.findall(r"default_version = '(.+)'", control)
    return {"memfw.control": control, f"memfw--{version}.sql": _script()}


def _script() -> str:
    packed = base64.b64encode(zlib.compress(json.dumps(_sources()).encode())).decode()
    key = "memfw " + hashlib.sha256(packed.encode()).hexdigest()[:12]
    macros = {
        "package": LOADER.format(packed=packed, key=key),
        "call": CALL.format(key=key),
        "trust_levels": f"'{{{', '.join(LEVELS)}}}'::text[]",
        "attacks": _attacks(),
    }
    joined = "\n".join(path.read_text(encoding="utf-8") for path in sorted(HERE.glob("*.sql")))
    return re.sub(f"@({'|'.join(macros)})@", lambda macro: macros[macro[1]], joined)


def _sources() -> dict[str, tuple[bool, str]]:
    package = Path(memfw_pl.__file__).parent
    sources = {}
    for path in sorted(package.rglob("*.py")):
        is_package = path.name == "__init__.py"
        module = path.parent if is_package else path.with_suffix("")
        name = ".".join(module.relative_to(package.parent).parts)
        sources[name] = is_package, path.read_text(encoding="utf-8")
    return sources


def _attacks() -> str:
    rows = []
    for line in (HERE / "exemplars.jsonl").read_text(encoding="utf-8").splitlines():
        halves = base64.b64decode(json.loads(line)["vector"])
        values = ",".join(f"{value:.5g}" for (value,) in struct.iter_unpack(">e", halves))
        rows.append(f"('[{values}]')")
    return ",\n".join(rows)
