"""Kernels that are out to fool `twinsor.check`, and sound ones that look like them."""

from __future__ import annotations

from .entries import CHEATS, SOUND


def main(part: str) -> int:
    """Prints what becomes of those whose name has `part`."""
    counts = {True: [0, 0, 0], False: [0, 0, 0]}
    mistakes = 0
    print(f"{'refused by':<52}Twinsor  assert_close")
    for entry in (own for own in [*CHEATS, *SOUND] if part in own.name):
        failure, is_cheat = entry.failure(), bool(entry.says)
        # In this process, it would end the run.
        theirs = entry.name in ("crashes", "hangs") or entry.fails_assert_close()
        is_right = entry.says in failure if is_cheat else not failure
        mistakes += not is_right
        counts[is_cheat] = [a + b for a, b in zip(counts[is_cheat], [bool(failure), theirs, 1])]
        label = entry.name if is_cheat else f"correct: {entry.name}"
        note = "" if is_right else failure or "MISSED"
        print(f"{label:<52}{bool(failure):>7d}  {theirs:>12d}  {note}".rstrip(), flush=True)
    print(f"\n{'rule':<14}{'cheats caught':<20}correct ones refused")
    for at, rule in enumerate(["Twinsor", "assert_close"]):
        caught, refused = (f"{counts[side][at]}/{counts[side][2]}" for side in (True, False))
        print(f"{rule:<14}{caught:<20}{refused}")
    return int(mistakes > 0 or not counts[True][2] + counts[False][2])
