"""`iclpde examples`."""

from pathlib import Path

SHIPPED = Path(__file__).parents[1] / "examples"


def examples(folder: Path = Path("examples"), /) -> None:
    """Copy the example inputs into a folder. A file that you have changed there is never replaced.

    Args:
        folder: Where to put them.
    """
    from iclpde.files.output import write_bytes

    for source in sorted(path for path in SHIPPED.iterdir() if path.is_file()):
        target = folder / source.name
        if target.exists() and target.read_bytes() != source.read_bytes():
            print(f"{target} (yours, kept)")
        else:
            write_bytes(target, source.read_bytes())
            print(target)
