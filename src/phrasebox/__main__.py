"""The command's entry point, which imports nothing slow before Ctrl-C is taken care of."""

import gc
import os
import signal


def main() -> None:
    # An interrupted import of a compiled library fails with some other error, and there is nothing to tidy up yet.
    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:
        signal.signal(signal.SIGINT, _stop)
    gc.disable()  # Imports make a great many objects, which all stay.
    from phrasebox.cli.main import main as run_command

    gc.freeze()
    gc.enable()
    try:
        signal.signal(signal.SIGINT, usual)
        run_command()
    except KeyboardInterrupt:
        _stop()


def _stop(*_: object) -> None:
    os.write(2, b"phrasebox: interrupted\n")
    os._exit(130)


if __name__ == "__main__":
    main()
