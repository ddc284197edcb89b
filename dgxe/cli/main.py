"""The `dgxe` command."""

from typing import Any

import click

from dgxe import __version__
from dgxe.errors import DgxeError


class _UserMistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (DgxeError, OSError) as error:
            raise _UserMistake(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def main() -> None:
    """Find gene-by-environment interactions. Start with `dgxe demo --out demo`."""
