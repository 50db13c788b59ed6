import signal
import threading
from contextlib import suppress
from typing import Annotated

import typer

import adaptctl


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open it in the browser.")] = True,
) -> None:
    """Serve MLflow's own UI on loopback, until Ctrl-C.

    Example: adaptctl ui --port 5001
    """
    import webbrowser

    for ending in ("SIGTERM", "SIGHUP"):  # or the server would outlive the command
        if hasattr(signal, ending):
            signal.signal(getattr(signal, ending), signal.default_int_handler)
    with suppress(KeyboardInterrupt), adaptctl.ui(port) as address:
        typer.echo(f"The runs are at {address}")
        if browser:
            webbrowser.open(address)
        threading.Event().wait()
