"""What a fit records beside its model."""

from dataclasses import dataclass, field, replace
from typing import TypeVar

Item = TypeVar("Item")


@dataclass
class History:
    """With the model, it lets a warm start go on as an unbroken fit would."""

    seed: int  # from which each stage's random numbers follow
    # After each stage. Histogram boosting keeps scores only for early stopping, from before the
    # first stage.
    train_scores: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    votes: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)  # of each stage's learner
    out_of_bag: list[tuple[float, float]] = field(default_factory=list)  # the loss before and after
    # Early stopping's series on the latest validation rows, and which of them have stopped.
    merits: list[list[float]] = field(default_factory=list)
    resting: list[int] = field(default_factory=list)
    # Of the latest fit's training "targets" and "columns", and of its "validation" rows.
    fingerprints: dict[str, str] = field(default_factory=dict)
    evaluations: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def without_last(self, n_stages: int) -> "History":
        """A copy. Its evaluations still show all the stages that were tried."""

        def cut(values: list[Item]) -> list[Item]:
            return values[: max(len(values) - n_stages, 0)]

        merits = [cut(series) for series in self.merits]
        return replace(
            self,
            train_scores=cut(self.train_scores),
            validation_scores=cut(self.validation_scores),
            votes=cut(self.votes),
            errors=cut(self.errors),
            out_of_bag=cut(self.out_of_bag),
            merits=merits if all(merits) else [],
            resting=[] if n_stages else list(self.resting),
            fingerprints=dict(self.fingerprints),
            evaluations={
                name: {metric: list(values) for metric, values in metrics.items()}
                for name, metrics in self.evaluations.items()
            },
        )

    def restart_stopping(self) -> None:
        self.merits, self.resting = [], []

    def for_more_stages(self) -> "History":
        """What decides later trees, without the scores."""
        return History(self.seed, fingerprints=dict(self.fingerprints))

    def copy(self) -> "History":
        return self.without_last(0)
