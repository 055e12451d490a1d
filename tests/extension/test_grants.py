"""Every right in the extension, against grants.txt. MEMFW_UPDATE_GOLDEN=1 rewrites that file."""

import os
from itertools import groupby
from pathlib import Path

GOLDEN = Path(__file__).with_name("grants.txt")


def _rights(acl, kind, owner):
    """What roles other than the owner hold. A null ACL means the defaults, which include PUBLIC."""
    return f"""coalesce((
        SELECT string_agg(who || ' ' || rights, '; ' ORDER BY who COLLATE "C") FROM (
            SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS who,
                string_agg(privilege_type || CASE WHEN is_grantable THEN '*' ELSE '' END, ', '
                           ORDER BY privilege_type) AS rights
            FROM aclexplode(coalesce({acl}, acldefault('{kind}', {owner})))
            WHERE grantee <> {owner} GROUP BY 1) held), 'no grants')"""


def _owner(role):
    return f"""'owner ' || (SELECT CASE WHEN rolsuper THEN 'a superuser' ELSE rolname::text END
        FROM pg_roles WHERE oid = {role})"""


# Each query gives a heading and a line to list under it.
_SECTIONS = {
    "Roles": """
        SELECT format('superuser %s, login %s, bypasses RLS %s, creates roles %s, member of %s',
            rolsuper, rolcanlogin, rolbypassrls, rolcreaterole,
            ARRAY(SELECT roleid::regrole FROM pg_auth_members WHERE member = r.oid)), rolname::text
        FROM pg_roles r WHERE rolname ^@ 'memfw_'""",
    "Schema": f"""
        SELECT {_owner("nspowner")} || E'\\n' || {_rights("nspacl", "n", "nspowner")}, nspname::text
        FROM pg_namespace WHERE nspname ^@ 'memfw'""",
    "Tables, views and sequences": f"""
        SELECT concat_ws(', ', {_owner("relowner")},
                CASE WHEN relrowsecurity THEN 'row-level security' END,
                CASE WHEN relkind = 'v' THEN 'view ' || coalesce(reloptions, '{{}}')::text END)
            || E'\\n' || {_rights("relacl", "r", "relowner")}, relname::text
        FROM pg_class WHERE relnamespace = 'memfw'::regnamespace AND relkind NOT IN ('i', 'c')""",
    "Columns": f"""
        SELECT {_rights("attacl", "c", "relowner")}, relname || '.' || attname
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE relnamespace = 'memfw'::regnamespace AND attacl IS NOT NULL""",
    "Policies": """
        SELECT format(E'%s, %s for %s to %s\\nusing %s\\ncheck %s', policyname, permissive, cmd,
            roles, qual, coalesce(with_check, 'the same')), tablename::text
        FROM pg_policies WHERE schemaname = 'memfw'""",
    "Functions": f"""
        SELECT concat_ws(E'\\n',
            {_owner("proowner")} || CASE WHEN prosecdef THEN ', SECURITY DEFINER' ELSE '' END,
            'set ' || array_to_string(proconfig, '; '), {_rights("proacl", "f", "proowner")}),
            -- Private helpers come and go, and matter here only if their rights stand out.
            CASE WHEN proname ^@ '_' AND NOT prosecdef
                AND {_rights("proacl", "f", "proowner")} = 'memfw_definer EXECUTE'
            THEN '_*' ELSE pronamespace::regnamespace || '.' || proname END
        FROM pg_proc WHERE pronamespace::regnamespace::text ^@ 'memfw'""",
}


def describe(admin):
    lines = ["# Rewrite with: MEMFW_UPDATE_GOLDEN=1 pytest tests/extension/test_grants.py"]
    for title, query in _SECTIONS.items():
        lines += ["", f"## {title}"]
        for heading, rows in groupby(sorted(set(admin.execute(query))), lambda row: row[0]):
            lines += ["", heading, *(f"    {name}" for _, name in rows)]
    return "\n".join(lines) + "\n"


def test_the_grants_are_the_golden_ones(tenant):
    found = describe(tenant.sql("admin"))
    if os.environ.get("MEMFW_UPDATE_GOLDEN"):
        GOLDEN.write_text(found, encoding="utf-8")
    assert found == GOLDEN.read_text(encoding="utf-8")
