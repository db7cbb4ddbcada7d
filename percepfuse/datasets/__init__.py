"""Simulated data, for which the right answer is known."""

from .studies import Simulation, simulate_studies

__all__ = ["Simulation", "simulate_studies"]
