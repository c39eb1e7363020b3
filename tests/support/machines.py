"""What the Hypothesis state machines share."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


def any_of(*choices):
    return st.sampled_from(choices)


def seeded(machine, *, runs, steps):
    """The machine as a test that makes the same runs each time."""
    machine.TestCase.settings = settings(
        max_examples=runs,
        stateful_step_count=steps,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    return machine.TestCase
