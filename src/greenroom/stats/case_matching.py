"""Matching a case whose id changed with the baseline case that it replaces."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

# An id that was derived from the case's inputs: some of their words, a digest, perhaps a counter.
_GENERATED_ID_PATTERN = re.compile(r"(?:(?P<words>.+)-)?[0-9a-f]{8}(?:-\d+)?")

# Takes a case's id and digest. An empty key matches nothing.
_KeyFunction = Callable[[str, str], str]


def is_generated_id(case_id: str) -> bool:
    return _GENERATED_ID_PATTERN.fullmatch(case_id) is not None


def match_cases(
    new_ids: Sequence[str],
    new_digests: Mapping[str, str],
    old_ids: Sequence[str],
    old_digests: Mapping[str, str],
) -> dict[str, str]:
    """Return the one of `old_ids` that each of `new_ids` replaces, where that can be determined.

    A renamed case keeps its inputs. Editing the inputs of a case with a generated id changes the
    id, so such cases are also matched by expectations, by the id's words, and last by order.
    """
    matches: dict[str, str] = {}
    unmatched_new, unmatched_old = list(new_ids), list(old_ids)
    key_functions = _get_digest, _get_input_digest, _get_expectation_digest, _get_id_words
    for get_key in key_functions:
        old_by_key = _index_by_unique_key(unmatched_old, old_digests, get_key)
        for key, new_id in _index_by_unique_key(unmatched_new, new_digests, get_key).items():
            if key in old_by_key:
                matches[new_id] = old_by_key[key]
        matched_old = set(matches.values())
        unmatched_new = [case_id for case_id in unmatched_new if case_id not in matches]
        unmatched_old = [case_id for case_id in unmatched_old if case_id not in matched_old]
    generated_new = list(filter(is_generated_id, unmatched_new))
    generated_old = list(filter(is_generated_id, unmatched_old))
    if len(generated_new) == len(generated_old):
        matches.update(zip(generated_new, generated_old, strict=True))
    return matches


def _index_by_unique_key(
    case_ids: Sequence[str], digests: Mapping[str, str], get_key: _KeyFunction
) -> dict[str, str]:
    keys = [get_key(case_id, digests.get(case_id, "")) for case_id in case_ids]
    key_counts = Counter(keys)
    return {
        key: case_id
        for key, case_id in zip(keys, case_ids, strict=True)
        if key and key_counts[key] == 1
    }


def _get_digest(case_id: str, digest: str) -> str:
    return digest


def _get_input_digest(case_id: str, digest: str) -> str:
    return digest[: len(digest) // 2]


def _get_expectation_digest(case_id: str, digest: str) -> str:
    return digest[len(digest) // 2 :] if is_generated_id(case_id) else ""


def _get_id_words(case_id: str, digest: str) -> str:
    match = _GENERATED_ID_PATTERN.fullmatch(case_id)
    return (match["words"] or "") if match else ""
