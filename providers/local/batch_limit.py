"""How many calls may be worked on together."""

_ANSWERS_TO_REGAIN_ONE = 16


class BatchLimit:
    """Halved when memory runs out. It creeps back, since the cause may have been one large call, or another model."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._size = float(most)

    @property
    def size(self) -> int:
        return int(self._size)

    def halve(self, too_many: int) -> None:
        self._size = max(1, min(self.size, too_many) // 2)

    def note_answer(self) -> None:
        self._size = min(self._most, self._size + 1 / _ANSWERS_TO_REGAIN_ONE)
