"""Translations of the neutral guards, one module per engine."""
