"""Matching the model calls that a target reports with those that an adapter observed."""

from greenroom.spec.trace import Usage


def pop_duplicate_usage(observed: list[Usage], reported: Usage) -> list[Usage]:
    """Remove and return the calls in `observed` that `reported` accounts for.

    They are the latest consecutive calls whose tokens add up to its own, as a run's total does.
    If it has no token counts, they are the calls to the same model.
    """
    if not (reported.input_tokens or reported.output_tokens):
        duplicates = [step for step in observed if _is_same_model(step.model, reported.model)]
        observed[:] = [step for step in observed if not _is_same_model(step.model, reported.model)]
        return duplicates
    for end in range(len(observed), 0, -1):
        input_tokens = output_tokens = 0
        for start in reversed(range(end)):
            input_tokens += observed[start].input_tokens or 0
            output_tokens += observed[start].output_tokens or 0
            is_input_equal = reported.input_tokens in (None, input_tokens)
            if is_input_equal and reported.output_tokens in (None, output_tokens):
                duplicates = observed[start:end]
                del observed[start:end]
                return duplicates
    return []


def _is_same_model(observed_name: str, reported_name: str) -> bool:
    """Return whether the names differ only by a provider's prefix or a snapshot's date."""
    base_name = reported_name.rpartition(":")[2].rpartition("/")[2]
    suffix = observed_name.rpartition(":")[2].rpartition("/")[2].removeprefix(base_name)
    return not suffix.strip("-@0123456789")
