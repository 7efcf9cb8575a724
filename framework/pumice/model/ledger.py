"""Kueue's part of the model."""


class Ledger:
    pass
