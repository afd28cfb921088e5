"""What callbacks see."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .training import Training


class Progress:
    """Passed to each of `fit`'s callbacks after every stage. A true result ends training.

    Attributes
    ----------
    keep_stages : int or None
        Set it to keep only so many stages in the fitted model.
    """

    def __init__(self, training: "Training") -> None:
        self._training = training
        self.keep_stages: int | None = None

    @property
    def n_stages(self) -> int:
        """The stages fitted so far."""
        return self._training.n_stages

    @property
    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """For each `eval_set` and `eval_metric`, the value after each stage."""
        return self._training.booster.evals_result_

    @property
    def estimator(self) -> Any:
        """The estimator, fitted with the stages so far. The cost grows with their number."""
        self._training.publish()
        return self._training.booster
