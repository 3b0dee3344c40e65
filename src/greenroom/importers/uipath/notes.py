"""What an import must tell: the things that it left out, and the scores that can differ."""

from dataclasses import dataclass, field, replace

# For each remark and what it is about, the cases that it concerns. Dicts keep the order.
_Remarks = dict[str, dict[str, dict[str, None]]]


@dataclass
class Notes:
    about: str = ""
    case: str = ""
    _left_out: _Remarks = field(default_factory=dict)
    _differences: _Remarks = field(default_factory=dict)
    _keys: dict[str, dict[str, None]] = field(default_factory=dict)
    _reach: dict[str, set[str]] = field(default_factory=dict)  # each subject's cases

    def on(self, about: str = "", case: str = "") -> "Notes":
        """Return the same notes, to write about one evaluator or case."""
        notes = replace(self, about=about or self.about, case=case or self.case)
        if notes.case:
            self._reach.setdefault(notes.about, set()).add(notes.case)
        return notes

    def leave_out(self, text: str) -> None:
        self._add(self._left_out, text)

    def leave_keys_out(self, keys: list[str], whose: str) -> None:
        self._keys.setdefault(whose, {}).update(dict.fromkeys(keys))

    def differ(self, text: str) -> None:
        self._add(self._differences, text)

    def lines(self) -> tuple[list[str], list[str]]:
        """Return what was left out and what differs, each thing said once."""
        keys = [f"Keys of {whose}: {', '.join(k)}." for whose, k in self._keys.items() if k]
        return [*self._lines(self._left_out), *keys], self._lines(self._differences)

    def _add(self, remarks: _Remarks, text: str) -> None:
        cases = remarks.setdefault(text, {}).setdefault(self.about, {})
        if self.case:
            cases[self.case] = None

    def _lines(self, remarks: _Remarks) -> list[str]:
        lines = []
        for text, subjects in remarks.items():
            line = f"{', '.join(subjects)}: {text}" if any(subjects) else text[0].upper() + text[1:]
            if any(0 < len(s) < len(self._reach.get(about, ())) for about, s in subjects.items()):
                cases = {case: None for some in subjects.values() for case in some}
                line += f" Case{'s' * (len(cases) > 1)}: {', '.join(cases)}."
            lines.append(line)
        return lines
