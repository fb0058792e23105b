"""Lines for whoever runs the command."""

from rich.console import Console

from bayes_alpha.cli.text import printable


def interactive() -> bool:
    """Whether someone is watching, so that progress bars are worth drawing."""
    return Console(stderr=True).is_terminal


def say(text: str, *, stderr: bool = True) -> None:
    """Print a line as it is: without markup or control characters, and in whatever the stream can encode."""
    console = Console(stderr=stderr)
    console.out(
        printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding), highlight=False
    )
