"""The simulated fleet of tests/fleet."""

from support.program import Program


def fleet(vocfleet: Program) -> Program:
    """The `test-fleet` program that was built with `vocfleet`, pointed at the same centre."""
    return Program(vocfleet.path.with_name("test-fleet"), vocfleet.env)
