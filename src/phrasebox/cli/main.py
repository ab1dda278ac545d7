"""The entry point: the commands, and what becomes of an error."""

import atexit
import errno
import gc
import io
import logging
import sys
from typing import NoReturn

import click

import phrasebox
from phrasebox.cli import analyse, evaluate, ground, label, mcp, search, serve, track, train
from phrasebox.cli.terminal import printable
from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.progress import log


@click.group("train", commands=[train.graph, train.aligned, train.phrases])
def _train() -> None:
    """Train a grounder or the phrase finder. Needs the train extra."""


_COMMANDS = {
    "Everyday commands": (
        *(ground.ground, ground.detect, track.track, label.label, label.convert, search.index, search.search),
        *(train.teach, serve.review, evaluate.evaluate, serve.serve, mcp.mcp, ground.download),
    ),
    "Research commands": (_train, analyse.probe, analyse.transfer),
}


class _GroupWithHeadings(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        room = formatter.width - width - 4  # Less the indent and the gap.
        for heading, commands in _COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{one.name:{width}}", one.get_short_help_str(room)) for one in commands])


@click.group(
    cls=_GroupWithHeadings,
    commands=[command for commands in _COMMANDS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120, "show_default": True},
)
@click.version_option(phrasebox.__version__, message="phrasebox %(version)s")
def app() -> None:
    """Phrase grounding: a photo and a sentence in, a box for each thing mentioned out.

    To start: phrasebox ground example:coffee "a spoon beside a cup"
    """


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        # A message that the review page shows too keeps the advice about options apart, as `extra={"option": ...}`.
        message = "; ".join(filter(None, (record.getMessage(), getattr(record, "option", None))))
        tqdm.write(printable(message), sys.stderr)  # It steps around a progress bar.


def main() -> None:
    atexit.register(gc.freeze)  # Python's last search for garbage would add a tenth to a short command's time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        # A caption with "?" or "*" in it is no pattern of file names.
        raise SystemExit(app.main(prog_name="phrasebox", standalone_mode=False, windows_expand_args=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        raise SystemExit(2) from None
    except click.UsageError as error:
        _fail(f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'phrasebox'} --help`.", 2)
    except click.Abort as error:
        if not isinstance(error.__cause__, KeyboardInterrupt):
            raise
        _fail("interrupted", 130)
    except PhraseboxError as error:
        _fail(str(error), 1 if isinstance(error, SetupError) else 2)
    except OSError as error:
        is_usage = error.errno in (errno.EACCES, errno.ENOENT, errno.ENOTDIR, errno.EROFS, errno.ENAMETOOLONG)
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2 if is_usage else 1)
    except MemoryError:
        _fail("out of memory", 1)


def _fail(message: str, code: int) -> NoReturn:
    print(f"phrasebox: {printable(message)}", file=sys.stderr)
    raise SystemExit(code)
