"""Store imported conversations, never in place of a different conversation."""

from collections import defaultdict
from collections.abc import Container, Iterable

from msgspec.structs import replace

from greenroom.importers.conversation_versions import (
    is_extended_by,
    is_same_conversation,
    merge_conversations,
)
from greenroom.spec.recording import Recording
from greenroom.store.archive import Stored, decode_recording, find_free_id
from greenroom.workspace.base import Workspace


def store_conversations(workspace: Workspace, conversations: Iterable[Recording]) -> Stored:
    """Store all of `conversations` or none. A different one with a used id gets a numbered id."""
    archive, secrets = workspace.archive, workspace.project.secrets
    imported = [replace(item, id=secrets.mask(item.id)) for item in conversations]
    imported_by_id: dict[str, list[Recording]] = defaultdict(list)
    for conversation in imported:
        imported_by_id[conversation.id].append(conversation)
    with archive.lock() as connection:
        used_ids = archive.list_ids(connection)
        versions: dict[str, list[Recording]] = defaultdict(list)
        base_ids = _match_base_ids(used_ids, imported_by_id)
        for stored_id, body in sorted(archive.read_bodies(connection, list(base_ids)).items()):
            base_id = base_ids[stored_id]
            stored = secrets.restore_trace(decode_recording(body), imported_by_id[base_id])
            versions[base_id].append(stored)
        updated: dict[str, Recording] = {}
        for conversation in imported:
            candidates = versions[conversation.id]
            index = _find_version(candidates, conversation)
            if index is None:
                conversation.id = find_free_id(conversation.id, used_ids)
                used_ids.add(conversation.id)
                candidates.append(conversation)
            else:
                candidates[index] = conversation = merge_conversations(
                    candidates[index], conversation
                )
            updated[conversation.id] = conversation
        return archive.write(connection, [archive.encode(item) for item in updated.values()])


def _match_base_ids(stored_ids: set[str], imported_ids: Container[str]) -> dict[str, str]:
    """Map each stored id that is an imported id, with or without a number, to that id."""
    base_ids = {}
    for stored_id in stored_ids:
        prefix, _, number = stored_id.rpartition("-")
        if stored_id in imported_ids:
            base_ids[stored_id] = stored_id
        elif number.isdigit() and prefix in imported_ids:
            base_ids[stored_id] = prefix
    return base_ids


def _find_version(candidates: list[Recording], conversation: Recording) -> int | None:
    """Return the index of the export of `conversation`, preferring one that has all its steps."""
    indexes = [i for i, item in enumerate(candidates) if is_same_conversation(item, conversation)]
    complete_indexes = [i for i in indexes if is_extended_by(conversation, candidates[i])]
    return next(iter(complete_indexes or indexes), None)
