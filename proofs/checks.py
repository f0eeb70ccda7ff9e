"""Every symbolic check, by the name that the pages use. `python -m proofs.checks` runs them."""

from proofs import encoder_checks, learning_checks, moment_checks, softmax_checks, solver_checks, weno_checks
from proofs.symbolic import Check, holds

CHECKS: dict[str, Check] = {
    check.__name__: check
    for topic in (encoder_checks, solver_checks, softmax_checks, moment_checks, learning_checks, weno_checks)
    for check in topic.CHECKS
}

if __name__ == "__main__":
    verdicts = {name: holds(check()) for name, check in CHECKS.items()}
    for name, verdict in verdicts.items():
        print(f"{'holds' if verdict else 'FAILS'}  {name}")
    raise SystemExit(not all(verdicts.values()))
