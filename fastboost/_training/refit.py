"""New values for a model's leaves, from other rows. Its splits and its baseline stay."""

from dataclasses import replace

import numpy as np

from .. import _kernels as kernels
from .._data.rows import RowSet
from .._model.ensemble import starting_raw
from .._model.model import Model
from .._model.stage import Stage
from .history import History
from .plan import Plan
from .rules.base import FollowedRows
from .rules.ensembles import AveragingRule, ParallelRule


def refit_leaves(plan: Plan, rows: RowSet, model: Model, decay: float) -> Model:
    """Each leaf keeps a share `decay` of its value, and takes the rest from these rows.

    The trees are taken in order, each at the scores that the refitted ones before it give. A leaf
    that no row reaches has nothing to correct, so its own step is zero.
    """
    trees, targets = model.trees.without_drops(), rows.targets
    plan = replace(plan, subsample=1.0, curvature=1.0, tracks_loss=False)
    kind = AveragingRule if trees.reweighting.averages else ParallelRule
    rule = kind(plan, targets, History(seed=0))
    if rule.n_outputs != model.n_outputs or type(rule.link) is not type(model.link):
        raise ValueError("To refit a model's leaves, its outputs and its link must stay the same.")
    replaced = targets.offset is not None and plan.offset_replaces_baseline
    raw = starting_raw(trees.baseline * (not replaced), targets.n_rows, targets.offset)
    n_threads = targets.team.n_threads
    bins = trees.prepare(rows.table, n_threads, rows.chosen)
    rule.follow(FollowedRows(raw, bins, None), raw.copy)
    rule.start(raw)

    refitted = replace(trees.grown, values=trees.grown.values.copy())
    width = refitted.width
    for first in range(0, len(refitted), rule.n_trees // width):
        number, position = divmod(first, trees.trees_per_stage)
        if position == 0:
            rule.open_stage(number)
        rule.share = trees.scales[number] / rule.learning_rate
        together = slice(first, first + rule.n_trees // width)
        kept, binned = refitted[together], trees.binned_as_grown[together]
        forest = replace(binned, values=np.zeros_like(binned.values)).with_single_values()
        leaves = kernels.apply_trees(bins, forest, n_threads)
        stage = Stage(
            number, forest, np.zeros((len(forest.counts), 3)), leaves, None, leaf_width=width
        )
        _set_leaves(rule, stage)
        kept.values[:] = decay * kept.values + (1 - decay) * stage.trees.values
        forest.values[:] = kept.weighted().value_rows.T.ravel()
        rule.advance(stage)
    link = rule.loss.fitted_link(targets, lambda: raw, model.n_stages) or model.link
    return replace(model, ensemble=replace(trees, source=refitted), link=link)


def _set_leaves(rule: ParallelRule, stage: Stage) -> None:
    counts = [np.bincount(x, minlength=stage.n_leaves(k)) for k, x in enumerate(stage.leaves)]
    stage.totals[:, 0] = rule.team.shards.sum(np.concatenate(counts))
    rule.choose_rows(seed=0)  # which takes them all, but may adapt the loss to them
    rule.sum_by_leaf(stage, rule.stats)
    if not rule.set_leaves(stage) and rule.fall_back(stage):
        rule.sum_by_leaf(stage, rule.stats)
        rule.set_leaves(stage)
