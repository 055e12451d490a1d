"""`memfw review`."""

import importlib.util
import threading
import webbrowser

import click

from memfw.cli import options
from memfw.connecting import connect_reviewer
from memfw.errors import Unavailable


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@options.tenant
def review(port: int, no_browser: bool, tenant: str | None) -> None:
    """Review the quarantine in a browser, on this machine only."""
    if importlib.util.find_spec("flask") is None:
        raise Unavailable("the review page needs Flask: pip install '.[review]' in a clone")
    from memfw.review_page.app import HOST, create, listen

    with connect_reviewer(tenant=tenant) as reviewer:
        app, guard = create(reviewer)
        with listen(app, port) as server:
            address = f"http://{HOST}:{server.port}/"
            click.echo(f"{address}?token={guard.token}")
            click.echo("Whoever has this address acts as the reviewer. Ctrl+C stops.", err=True)
            if not no_browser:
                # A browser that runs in the terminal does not return until it is closed.
                once = f"{address}?ticket={guard.ticket()}"
                threading.Thread(target=webbrowser.open, args=[once], daemon=True).start()
            server.serve_forever()
