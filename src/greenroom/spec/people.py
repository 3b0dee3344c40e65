"""Who is asking, and what their role allows."""

from typing import Literal, get_args

from msgspec import Struct

from greenroom.spec.errors import Forbidden

Role = Literal["view", "propose", "publish"]
ROLES: tuple[Role, ...] = get_args(Role)  # each can do all that those before it can


class Caller(Struct, frozen=True):
    name: str  # empty for whoever has the project's folder, who goes by their name in git
    role: Role

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role, deed: str) -> None:
        if not self.may(role):
            raise Forbidden(
                f"{deed} needs the {role} role, and you have {self.role}. Ask a publisher."
            )


OWNER = Caller("", "publish")
