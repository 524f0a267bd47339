"""Finds, with mypy's types, which attributes of which classes the code reads on its way from some entry points.

A read counts only if it is of a value of that class, and in a function that the entry points lead to.
"""

import ast
import os
from collections import defaultdict
from pathlib import Path

from mypy import build, nodes, types
from mypy.find_sources import create_source_list
from mypy.options import Options
from mypy.server.subexpr import get_subexpressions

# Their types say nothing about a job, and checking them would take most of the time.
UNTYPED = ("numpy", "docker", "fastapi", "starlette", "redis", "rq", "fakeredis", "httpx", "structlog", "click")


def typed_reads(paths, is_entry, is_followed):
    """Pairs of a class's full name and an attribute. Both tests take a module's name."""
    options = Options()
    options.export_types = options.preserve_asts = options.ignore_missing_imports = True
    options.incremental, options.cache_dir = False, os.devnull
    options.per_module_options = {f"{name}.*": {"follow_imports": "skip"} for name in UNTYPED}
    sources = create_source_list(list(map(str, paths)), options)
    result = build.build(sources, options)

    code, entries = defaultdict(list), []
    for module in filter(is_followed, (source.module for source in sources)):
        assigned = _assignments(result.files[module].path)
        for name, node in _definitions(module, result.files[module].defs):
            code[name].append((node, assigned))
            entries += [name] * is_entry(module)

    reads, reached = set(), set(entries)
    while entries:
        for node, assigned in code.get(entries.pop(), ()):
            for name in set(_visit(node, assigned, result.types, reads)) - reached:
                reached.add(name)
                entries.append(name)
    return reads


def _definitions(module, statements):
    """Each piece of code, under the full name by which other code reaches it.

    A method of one of pydantic's models is reached by itself, or by one that it overrides. Any other class is reached
    whole, since its methods may be called through a protocol.
    """
    for statement in statements:
        if isinstance(statement, nodes.ClassDef) and statement.info.has_base("pydantic.main.BaseModel"):
            yield from _definitions(statement.fullname, statement.defs.body)
            for method in (each for each in statement.defs.body if isinstance(each, nodes.FuncDef)):
                bases = (base for base in statement.info.mro[1:] if method.name in base.names)
                yield from ((f"{base.fullname}.{method.name}", method) for base in bases)
        elif isinstance(statement, nodes.ClassDef | nodes.FuncDef | nodes.Decorator | nodes.OverloadedFuncDef):
            yield f"{module}.{statement.name}", statement
        elif isinstance(statement, nodes.AssignmentStmt):
            for target in statement.lvalues:
                yield f"{module}.{getattr(target, 'name', '')}", statement


def _assignments(path):
    """The places at which an attribute is set or deleted, and so not read."""
    attributes = (node for node in ast.walk(ast.parse(Path(path).read_bytes())) if isinstance(node, ast.Attribute))
    return {(node.lineno, node.col_offset, node.attr) for node in attributes if not isinstance(node.ctx, ast.Load)}


def _visit(node, assigned, type_of, reads):
    """Adds the node's reads, and yields the full names that it refers to."""
    for expression in get_subexpressions(node):
        if isinstance(expression, nodes.RefExpr) and expression.fullname:
            yield expression.fullname
        if (
            isinstance(expression, nodes.MemberExpr)
            and (expression.line, expression.column, expression.name) not in assigned
        ):
            for info in _classes(type_of.get(expression.expr)):
                reads.add((info.fullname, expression.name))
                if owner := info.get_containing_type_info(expression.name):
                    yield f"{owner.fullname}.{expression.name}"


def _classes(kind):
    kind = types.get_proper_type(kind)
    if isinstance(kind, types.UnionType):
        return [info for item in kind.items for info in _classes(item)]
    if isinstance(kind, types.TypeVarType):
        return _classes(kind.upper_bound)
    return [kind.type] if isinstance(kind, types.Instance) else []
