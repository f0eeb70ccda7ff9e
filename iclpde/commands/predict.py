"""`iclpde predict`."""

from pathlib import Path


def predict(model: Path, prompt: Path, /, *, out: Path) -> None:
    """Predict u and its standard error for new sources, from a few pairs (f, u) of the same task.

    Args:
        model: A file from `iclpde learn`.
        prompt: A file with f and u of shape (pairs, points), and new_f of shape (queries, points). All three may have
            a leading axis of tasks.
        out: An .npz file for u and stderr, which are shaped like new_f.
    """
    from iclpde.api.predict import predict

    answer = predict(model, prompt, out=out)
    if count := answer.unlike.sum():
        which = f"{count} of the {answer.unlike.size} prompts are" if answer.unlike.ndim else "The prompt is"
        print(f"Warning: {which} unlike the training tasks, or noisier. Do not rely on the error bars.")
    print(f"Wrote u and stderr, of shape {answer.u.shape}, to {out}")
