"""The adapter for Pydantic AI. Importing it installs its hooks."""

from greenroom.targets.frameworks.pydantic_ai import runs as runs
from greenroom.targets.frameworks.pydantic_ai.adapter import Adapter
from greenroom.targets.frameworks.pydantic_ai.discovery import list_children, list_parts

__all__ = ["Adapter", "list_children", "list_parts"]
