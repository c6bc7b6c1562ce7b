from typing import ClassVar

from detector.component import Model, Vector, learned
from detector.maths.elementary import log

READY = 64
MEMORY = 4096


class Auto(Model):
    """Score an event by how far a feature leaves its slowly shrinking past range."""

    seed: int | None = None
    """Seeds the choice of remembered events."""

    calibrated: ClassVar[bool] = True

    count: int = learned()
    centre: Vector = learned("n_features")
    reach: Vector = learned("n_features")

    def ready(self) -> bool:
        return self.count >= READY

    def score(self, x: Vector) -> float:
        worst = 0.0
        for j in range(len(x)):
            worst = max(worst, self._ratio(x, j))
        return 2 * worst if worst < 1 else 2 + 6 * log(worst)

    def learn(self, x: Vector) -> None:
        self.count += 1
        for j in range(len(x)):
            deviation = min(max(x[j], -1e150), 1e150) - self.centre[j]
            if self.count > READY and self.reach[j] > 0:
                deviation = min(max(deviation, -1.2 * self.reach[j]), 1.2 * self.reach[j])
            if self.count > 1:
                self.reach[j] = max(self.reach[j] * (1 - 0.1 / MEMORY), abs(deviation))
            self.centre[j] += deviation / min(self.count, MEMORY)

    def expected(self, out: Vector) -> None:
        for j in range(len(out)):
            out[j] = self.centre[j]

    def blame(self, x: Vector, out: Vector) -> None:
        for j in range(len(x)):
            out[j] = self._ratio(x, j) ** 2

    def _ratio(self, x: Vector, j: int) -> float:
        return float(min(abs(x[j] - self.centre[j]) / max(self.reach[j], 1e-300), 1e12))
