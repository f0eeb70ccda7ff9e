"""A mesh file through meshio, with the node numbers and cell sets that meshio drops or gets wrong."""

import contextlib
import io
import re
from pathlib import Path

import meshio
import numpy as np
from meshio._common import num_nodes_per_cell
from meshio.abaqus._abaqus import abaqus_to_meshio_type, read_buffer
from meshio.gmsh import _gmsh41
from meshio.gmsh import main as gmsh

from iclpde.files.limits import check_file
from iclpde_errors import InputError

MAX_BYTES = 2**30
NODE_NUMBERS = "node"  # the point array that holds the file's own numbers
_INCLUDE = re.compile(r'^\*include\s*,.*?=\s*"?([^"\n]*?)"?\s*$', re.IGNORECASE | re.MULTILINE)
# Elements that meshio does not know, and those of the same shape that it does.
_SAME_SHAPE = {
    r"(DC2D|DCAX|CPE|CAX|M3D)(\d)\w*": r"CPS\2",
    r"DC3D(\d+)\w*": r"C3D\1",
    "CPS6": "STRI65",
    "CPS9": "S9R5",
}


def read_mesh(path: Path) -> meshio.Mesh:
    if not path.is_file():
        raise InputError(
            f"The mesh {path} is not a file. Give a path relative to the problem file, "
            'or "interval", "square", "lshape" or "cube".'
        )
    check_file(path, MAX_BYTES)
    reader = {".msh": _read_msh, ".inp": _read_abaqus}.get(path.suffix.lower(), meshio.read)
    printed = io.StringIO()  # meshio prints its reason and exits, and its readers raise anything
    try:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
            return reader(path)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        cause = " ".join((printed.getvalue() if isinstance(error, SystemExit) else str(error)).split())
        raise InputError(
            f"Cannot read {path} as a mesh{f' ({cause[:300]})' * bool(cause)}. Check that it is complete and that "
            "its extension names its format, such as .vtu or .msh."
        ) from None


def _read_msh(path: Path) -> meshio.Mesh:
    with path.open("rb") as file:
        if not (start := re.search(rb"\$MeshFormat\s*\n", file.read(2**16))):
            return meshio.read(path)  # ANSYS uses the same suffix
        file.seek(start.end())
        version, size, is_ascii = gmsh._read_header(file)
        if float(version) > 4.1:
            raise InputError(
                f"{path} is in Gmsh's format {version}, and 4.1 is the newest that can be read. Export it with "
                "`-format msh41`, or with Mesh.MshFileVersion = 4.1."
            )
        mesh, reader = meshio.read(path, "gmsh"), gmsh._readers.get(version) or gmsh._readers[version[0]]
        next(line for line in file if line.strip() == b"$Nodes")
        if reader is _gmsh41:
            tags = reader._read_nodes(file, is_ascii, size)[1] + 1
        else:
            tags = reader._read_nodes(file, is_ascii)[1]
    mesh.point_data[NODE_NUMBERS] = tags.astype(int)
    return mesh


def _abaqus_text(path: Path) -> str:
    """Without comments, and with each included file in its place."""
    text = re.sub(r"(?m)^\*\*.*\n?", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    return _INCLUDE.sub(lambda line: _abaqus_text(path.parent / line[1]), text)


def _read_abaqus(path: Path) -> meshio.Mesh:
    """Sets that are listed on their own come first, since those on *ELEMENT lines are often the mesher's."""
    nodes, elements = "", ""
    numbers: list[np.ndarray] = []  # of the cells, block by block
    sets: dict[str, dict[str, list[int]]] = {"ELSET": {}, "ELEMENT": {}}
    for line, body in re.findall(r"(?m)^\*(.*)\n?((?:[^*\n].*\n?|\n)*)", _abaqus_text(path) + "\n"):
        keyword, *settings = line.split(",")
        pairs = (setting.strip().partition("=") for setting in settings)
        options = {key.strip().upper(): value.strip(' "') for key, _, value in pairs}
        keyword, words = keyword.strip().upper(), body.replace(",", " ").split()
        if keyword == "NODE":
            nodes += body
        elif keyword == "INSTANCE" and words:
            raise InputError(
                f"{path} moves its part into an assembly. Write it without parts and assemblies."
            )
        elif keyword == "ELEMENT":
            kind = options["TYPE"].upper()
            for pattern, known in _SAME_SHAPE.items():
                kind = re.sub(pattern, known, kind)
            elements += f"*ELEMENT,TYPE={kind}\n{body}"
            corners = num_nodes_per_cell[abaqus_to_meshio_type.get(kind, "vertex")]
            numbers.append(np.array(words[:: corners + 1], int))
            sets[keyword].setdefault(options.get("ELSET", ""), []).extend(numbers[-1])
        elif keyword == "ELSET" and "GENERATE" in options:
            members = sets[keyword].setdefault(options["ELSET"], [])
            for row in filter(str.strip, body.split("\n")):
                first, last, *step = map(int, row.replace(",", " ").split())
                members += range(first, last + 1, *step)
        elif keyword == "ELSET":  # of cells and other sets
            members = sets[keyword].setdefault(options["ELSET"], [])
            named = {name.upper(): cells for group in sets.values() for name, cells in group.items()}
            for word in words:
                members += [int(word)] if word.isdigit() else named[word.upper()]
    tags = np.array([row.partition(",")[0] for row in nodes.split("\n") if row.strip()], int)
    if len(np.unique(tags)) < len(tags):
        raise InputError(f"{path} uses a node number twice, as for several parts. Merge them into one part.")
    mesh = read_buffer(io.StringIO(f"*NODE\n{nodes}{elements}"))
    mesh.point_data[NODE_NUMBERS] = tags
    for name in filter(None, sets["ELSET"] | sets["ELEMENT"]):
        members = [k for group in sets.values() for k in group.get(name, [])]
        mesh.cell_sets[name] = [np.flatnonzero(np.isin(block, members)) for block in numbers]
    return mesh
