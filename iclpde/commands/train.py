"""`iclpde train`."""

from pathlib import Path

from iclpde_errors import InputError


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
        compact (the default; suits a CPU), icon-cubic and icon (the shipped ones), icon-paper, paper, paper-small,
        fno, fno-paper, fno-large, deeponet, deeponet-paper or deeponet-large.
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
    from conservation.networks import weight_count
    from conservation.training import checkpoints, devices, loop
    from iclpde.files.ownership import owning

    if every < 1 or (until is not None and until < 1):
        raise InputError(f"--every is {every} and --until is {until}, but each must be at least 1.")
    if not 0 <= process_id < processes or (processes > 1) != bool(coordinator):
        raise InputError("Several processes need --coordinator, --processes N, and a --process-id below N.")
    outputs = {out: checkpoints.is_checkpoint}
    if export:
        if export.resolve() == out.resolve() or (export.is_file() and not checkpoints.is_export(export)):
            raise InputError(
                f"--export {export} would replace a file that is not exported weights, such as a run's checkpoint. "
                "Choose another."
            )
        outputs[export] = checkpoints.is_export
    changes = {"steps": steps, "batch": batch, "learning_rate": learning_rate, "loss": loss, "seed": seed}
    leads = process_id == 0  # only that process writes, so only it holds the outputs
    with owning(outputs if leads else {}) as make_way:
        if coordinator:
            devices.join(coordinator, processes, process_id)
        run = loop.start_or_resume(out, preset, **changes)
        kind, weights, total = run.plan.network.kind, weight_count(run.network), run.plan.steps
        if leads:
            print(f"{kind} network, {weights:,} weights, at step {run.step} of {total}", flush=True)
        for progress in loop.train(run, until=until, every=every):
            run = progress.checkpoint
            if leads:
                make_way()
                checkpoints.save(run, out)
                errors = f"loss {progress.loss:.4g}  held-out L1 {progress.held_out:.4g}"
                print(f"step {run.step}/{total}  {errors}  {sum(run.seconds.values()):.0f} s", flush=True)
        if leads and export:
            make_way()
            checkpoints.save(run, export, weights_only=True)
            print(f"Wrote the weights to {export}")
