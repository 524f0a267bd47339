"""Where each key and item of a JSON text starts. JSON parsers do not keep that."""

import re

_TOKEN = re.compile(r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"(\s*+:)?|[\[\]{},\n]')


def json_positions(text: str) -> dict[str, tuple[int, int]]:
    """Lines and columns by path, such as `/Job/TaskGroups/0/Name`, in a text that is known to parse."""
    positions: dict[str, tuple[int, int]] = {}
    open_paths: list[str] = []
    indexes: list[int] = []
    path, line, line_start = "", 1, 0
    for token in _TOKEN.finditer(text):
        mark = text[token.start()]
        if mark == "\n":
            line, line_start = line + 1, token.end()
        elif mark in "]}":
            open_paths.pop()
            indexes.pop()
        elif mark == ",":
            indexes[-1] += 1
            path = f"{open_paths[-1]}/{indexes[-1]}"
        elif token[2]:
            path = f"{open_paths[-1]}/{token[1][:64]}"
            positions[path] = (line, token.start() - line_start + 1)
            if "\n" in token[2]:
                line, line_start = line + token[2].count("\n"), text.rindex("\n", 0, token.end()) + 1
        elif mark in "[{":
            positions.setdefault(path, (line, token.start() - line_start + 1))
            open_paths.append(path)
            indexes.append(0)
            path += "/0"
    return positions
