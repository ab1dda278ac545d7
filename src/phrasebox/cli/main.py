"""The entry point: the commands, and what becomes of an error."""

import errno
import io
import logging
import sys
from typing import Annotated, NoReturn

import typer

import phrasebox
from phrasebox.cli import analyse, evaluate, ground, label, serve, train, train_aligned
from phrasebox.cli.terminal import printable
from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.progress import log

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
training = typer.Typer(help="Train a model. Needs the train extra.", no_args_is_help=True, rich_markup_mode=None)
app.command()(ground.ground)
app.command()(label.label)
app.command()(label.convert)
app.command()(evaluate.evaluate)
app.command()(analyse.probe)
app.command()(analyse.transfer)
app.command()(serve.serve)
app.command()(ground.download)
training.command()(train.graph)
training.command()(train_aligned.aligned)
training.command()(train.phrases)
app.add_typer(training, name="train")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"phrasebox {phrasebox.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Phrase grounding: a photo and a sentence in, a box for each thing mentioned out."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(printable(record.getMessage()), sys.stderr)  # It steps around a progress bar.


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        app(label.with_ray_address(sys.argv[1:]), prog_name="phrasebox")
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
