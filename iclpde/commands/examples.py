"""`iclpde examples`."""

from pathlib import Path

SHIPPED = Path(__file__).parents[1] / "examples"


def examples(folder: Path = Path("examples"), /) -> None:
    """Copy the example inputs into a folder. A file that you have changed there is never replaced.

    Parameters
    ----------
    folder
        Where to put them.
    """
    from iclpde.files.output import write_bytes

    sources = sorted(path for path in SHIPPED.rglob("*") if path.is_file())
    for source in sources:
        if "__pycache__" in source.parts:
            continue
        target = folder / source.relative_to(SHIPPED)
        if target.exists() and target.read_bytes() != source.read_bytes():
            print(f"{target} (yours, kept)")
        else:
            write_bytes(target, source.read_bytes())
            print(target)
