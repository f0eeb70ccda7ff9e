"""`iclpde train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from iclpde_errors import InputError

if TYPE_CHECKING:
    from conservation.training.checkpoints import Checkpoint


def train(
    preset: str | None = None,
    /,
    *,
    out: Path,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    loss: str | None = None,
    seed: int | None = None,
    until: int | None = None,
    every: int = 100,
    export: Path | None = None,
    coordinator: str | None = None,
    processes: int = 1,
    process_id: int = 0,
) -> None:
    """Train a network on freshly solved trajectories. If the checkpoint exists, resume it exactly.

    Parameters
    ----------
    preset
        compact (the default; suits a CPU), icon-cubic and icon (the shipped ones), paper, paper-small, fno,
        fno-paper, fno-large, deeponet, deeponet-paper or deeponet-large.
    out
        The checkpoint, a .safetensors file.
    steps
        Length of the whole run, over which the learning rate decays.
    batch
        Prompts per step, over all devices.
    learning_rate
        Its peak.
    loss
        l1, l2, consistency, or ramped (consistency with a rising weight).
    seed
        For the weights and the data.
    until
        Pause after this step.
    every
        Steps between reports and checkpoints.
    export
        Also write the weights alone, in float16, to this file. It replaces only an earlier export.
    coordinator
        HOST:PORT of process 0, to train on several hosts. It listens on that address only.
    processes
        How many processes take part.
    process_id
        Which of them this is, from 0.
    """
    import jax

    from iclpde.files.output import check_output

    if every < 1 or (until is not None and until < 1):
        raise InputError(f"--every is {every} and --until is {until}, but each must be at least 1.")
    if not 0 <= process_id < processes or (processes > 1) != bool(coordinator):
        raise InputError(
            "Several processes need --coordinator, --processes N, and each its --process-id below N."
        )
    check_output(out)
    if export:
        check_output(export)
    if coordinator:
        jax.distributed.initialize(coordinator, processes, process_id, coordinator_bind_address=coordinator)

    from conservation.training import checkpoints, loop

    if export and (export.resolve() == out.resolve() or (export.exists() and not _is_export(export))):
        raise InputError(
            f"--export {export} would replace a file that is not exported weights, such as a run's checkpoint. "
            "Choose another."
        )
    changes = {"steps": steps, "batch": batch, "learning_rate": learning_rate, "loss": loss, "seed": seed}
    checkpoint = _start_or_resume(
        preset, {name: value for name, value in changes.items() if value is not None}, out
    )
    leads, total = process_id == 0, checkpoint.plan.steps
    if leads:
        weights = sum(array.size for array in jax.tree.leaves(checkpoint.network))
        print(
            f"{checkpoint.plan.network.kind} network, {weights:,} weights, at step {checkpoint.step} of {total}",
            flush=True,
        )
    for progress in loop.train(checkpoint, until=until, every=every):
        checkpoint = progress.checkpoint
        if leads:
            checkpoints.save(checkpoint, out)
            print(
                f"step {checkpoint.step}/{total}  loss {progress.loss:.4g}  held-out L1 {progress.held_out:.4g}  "
                f"{sum(checkpoint.seconds.values()):.0f} s",
                flush=True,
            )
    if leads and export:
        checkpoints.save(checkpoint, export, weights_only=True)
        print(f"Wrote the weights to {export}")


def _is_export(path: Path) -> bool:
    from conservation.training import checkpoints

    try:
        return checkpoints.load(path).optimiser_state is None
    except InputError:
        return False


def _start_or_resume(preset: str | None, changes: dict[str, Any], out: Path) -> "Checkpoint":
    from dataclasses import replace

    from conservation.training import checkpoints, loop
    from conservation.training.plans import PRESETS

    if preset is not None and preset not in PRESETS:
        raise InputError(f"{preset!r} is no preset. Choose from {', '.join(PRESETS)}.")
    if not out.exists():
        return loop.start(replace(PRESETS[preset or "compact"], **changes))
    checkpoint = checkpoints.load(out)
    if preset:
        changes |= {name: getattr(PRESETS[preset], name) for name in ("network", "recipe", "optimiser")}
    if differing := [name for name, value in changes.items() if getattr(checkpoint.plan, name) != value]:
        raise InputError(
            f"{out} holds a run with another {' and '.join(differing)}. Leave out the preset and those options to "
            "resume it, or choose another --out."
        )
    return checkpoint
