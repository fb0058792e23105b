"""The `bayes-alpha` command."""

from bayes_alpha.cli.command import app

__all__ = ["app"]
