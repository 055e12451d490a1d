-- The memfw_pl package. It lives here, so that no path or setting decides what code runs.

-- The schema memfw has the functions that people call. This one has the client's, the housekeeper's and the helpers.
CREATE SCHEMA memfw_internal;

CREATE TABLE memfw._modules (name text PRIMARY KEY, is_package boolean NOT NULL, source text NOT NULL);
INSERT INTO memfw._modules VALUES
@modules@;

-- Each PL/Python function asks for the package by its hash, so a connection that outlives an
-- upgrade loads the new one.
CREATE FUNCTION memfw_internal._load() RETURNS void STABLE LANGUAGE plpython3u AS $$
import importlib.util, sys
if not importlib.util.find_spec("nacl"):
    plpy.error("memfw needs PyNaCl in the server's Python, which is " + sys.prefix, sqlstate="MF005")
modules = {row["name"]: row for row in plpy.execute("SELECT * FROM memfw._modules")}

class Finder:
    def find_spec(self, name, path, target=None):
        if name in modules:
            return importlib.util.spec_from_loader(name, self, is_package=modules[name]["is_package"])
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        exec(compile(modules[module.__name__]["source"], module.__name__, "exec"), vars(module))

for name in [name for name in sys.modules if name.partition(".")[0] == "memfw_pl"]:
    del sys.modules[name]
sys.meta_path.insert(0, Finder())
GD["@package_hash@"] = importlib.import_module("memfw_pl.server").call
$$;

-- A server that cannot run the package is refused now, and not at its first write.
SELECT memfw_internal._load();
