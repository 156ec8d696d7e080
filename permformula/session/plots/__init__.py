"""A script's plots, drawn by plotnine. It is given columns under names of ours, never the text."""

from permformula.session.plots import base, classroom, curves, grammar, lattice

__all__ = ["base", "classroom", "curves", "grammar", "lattice"]
