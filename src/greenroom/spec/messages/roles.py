"""The names that vendors and help desks give to the four roles."""

from greenroom.spec.cells import fold

_ROLE_ALIASES = {
    "user": "user, human, customer, client, contact, lead, visitor, end user, requester, caller, "
    "guest, inbound, incoming",
    "assistant": "assistant, ai, model, gpt, bot, chatbot, agent, admin, operator, support, fin, "
    "teammate, staff, rep, support agent, ai agent, human agent, outbound, outgoing",
    "system": "system, developer",
    "tool": "tool, function, tool result",
}
ROLES = {fold(name): role for role, names in _ROLE_ALIASES.items() for name in names.split(", ")}
# An object with any other `role`, such as "admin", may be a record of the user's own.
API_ROLES = frozenset(
    {"user", "human", "assistant", "ai", "model", "system", "developer", "tool", "function"}
)


def normalize_role(role: str) -> str:
    """Return user, assistant, system or tool, or else `role` unchanged."""
    return ROLES.get(fold(role), role)
