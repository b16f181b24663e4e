"""The entry point: parse, run one command, and turn a user's mistake into one message."""

import gc
import io
import sys
import warnings
from functools import partial
from importlib import import_module

from moda_jax.cli.flags import HOST_FLAGS, parse
from moda_jax.errors import ModaError, ModaWarning
from moda_jax.runtime import hosts
from moda_jax.runtime.cache import DAMAGED_PROGRAM, drop_damaged_program, keep_compiled_programs
from moda_jax.runtime.progress import show_progress


def run() -> int:
    """`main` as a process of its own, which need not look for garbage among its imports."""
    gc.set_threshold(100_000)
    status = main()
    if status == 0 and hosts.position()[1] > 1:
        hosts.wait_for_all()  # JAX gives hosts only minutes to leave together.
    gc.freeze()  # Or the interpreter would walk all of JAX's objects on its way out.
    return status


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        name, flags = parse(sys.argv[1:] if arguments is None else arguments)
        keep_compiled_programs()
        distributed, *cluster = (flags.pop(flag, None) for flag in HOST_FLAGS)
        if distributed or any(value is not None for value in cluster):
            hosts.join(*cluster)
        # Imported after parsing, so that --help is instant.
        module = import_module("moda_jax.cli.demo" if name == "demo" else "moda_jax.cli.commands")
        with show_progress(), warnings.catch_warnings():
            warnings.simplefilter("always", ModaWarning)
            warnings.filterwarnings("always", DAMAGED_PROGRAM)
            warnings.showwarning = partial(_show_warning, set())
            print(getattr(module, name)(**flags))
    except ModaError as error:
        _say(f"moda: {error}")
        return 2
    except OSError as error:
        _say(f"moda: {error}. Check the path, its permissions, and the space on the disk.")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _show_warning(shown: set[str], warning: Warning | str, *_: object, **__: object) -> None:
    """A file that is read twice warns twice, and is worth one message."""
    if not drop_damaged_program(text := str(warning)) and text not in shown:
        shown.add(text)
        _say(f"Warning: {text}")


def _say(message: str) -> None:
    print(message, file=sys.stderr)
