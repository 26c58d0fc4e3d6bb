"""Finds experiments that would enrol nobody, or fewer than their authors may think."""

from collections.abc import Iterator

from policies.config.references import Place
from policies.experiments import Experiment
from policies.policy import DEFAULT, Policy


def missed_traffic(policy: Policy) -> Iterator[tuple[Place, str]]:
    routed = dict.fromkeys(route.pipeline for route in policy.routes)
    compared = {name for one in policy.experiments for name in (*one.control, *one.variant)}
    uncovered = [name for name in routed if name not in compared]
    for position, experiment in enumerate(policy.experiments):
        place = ("experiments", position)
        if DEFAULT in experiment.control and DEFAULT not in routed and uncovered:
            yield (
                place,
                f'experiment "{experiment.name}" enrols no request that a route sends to '
                f"{', '.join(uncovered)}, and so nobody if every request matches a route; "
                f"to cover them, write `control: [{', '.join([*experiment.control, *uncovered])}]`",
            )
        for name in experiment.control:
            if name != DEFAULT and name not in routed:
                yield (
                    place,
                    f'no route leads to "{name}", so experiment "{experiment.name}" enrols only '
                    "requests that name it as their `pipeline`",
                )
        for earlier in policy.experiments[:position]:
            if _takes_all(earlier, experiment):
                yield (
                    place,
                    f'experiment "{experiment.name}" enrols nobody, as "{earlier.name}" takes '
                    "its requests first; give that one a `sample` or a `when`, or put it later",
                )
                break


def _takes_all(earlier: Experiment, later: Experiment) -> bool:
    """A live experiment leaves requests with no user, which all but a split can use."""
    is_limited = earlier.when or earlier.from_ or earlier.until or earlier.sample < 1
    leaves_strangers = earlier.mode != "shadow" and later.mode not in ("split", earlier.mode)
    return not (is_limited or leaves_strangers) and set(later.control) <= set(earlier.control)
