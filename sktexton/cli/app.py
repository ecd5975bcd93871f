"""The top of the command: how it sets up the process, and how it reports an error."""

import atexit
import gc
import io
import sys
import traceback
import warnings
from typing import Any

import click

import sktexton

from ..reports import error_text
from . import terminal


class OneLineErrors(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, Click would take photo[1].jpg for a pattern, and so would --exclude's own.
        kwargs |= {"standalone_mode": False, "windows_expand_args": False}
        try:
            sys.exit(super().main(*args, **kwargs))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.ClickException as error:
            message, status = error.format_message(), error.exit_code
        except click.Abort:
            message, status = "Interrupted.", 130
        terminal.note(f"Error: {message}")
        sys.exit(status)

    def invoke(self, context: click.Context) -> Any:
        # Click itself would call an EOFError an interruption.
        try:
            return super().invoke(context)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if context.params["show_traceback"]:
                traceback.print_exc()
            raise click.ClickException(error_text(error)) from error


@click.group(cls=OneLineErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(sktexton.__version__)
@click.option(
    "--traceback",
    "show_traceback",
    is_flag=True,
    envvar="SKTEXTON_TRACEBACK",
    show_envvar=True,
    help="Show where an error came from.",
)
def main(show_traceback: bool) -> None:
    """Search a folder of images by example."""
    # Collecting garbage among the imports' many objects, and again at exit, slows every search.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("always", "This answer is partial")
    warnings.showwarning = lambda message, *_: terminal.note(str(message))
    if not {"-h", "--help"} & set(sys.argv):  # Help must be instant, and this loads Pillow.
        from ..images import silence_decoders

        silence_decoders()
