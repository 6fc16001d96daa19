"""`rlsweep ui`."""

import gc
from typing import Any

import click

from rlsweep.cli.options import PATH, cluster_options, reader_option, say, show


@click.command()
@click.option("--dir", type=PATH, metavar="DIR", help="Show the local runs in DIR instead of the cluster.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port.")
@click.option("--browser/--no-browser", default=True, help="Open the URL in a browser, or only print it.")
@cluster_options
@click.option("-A", "--all-namespaces", is_flag=True, help="Show the Sweeps in every namespace.")
@reader_option
def ui(**options: Any) -> None:
    """Watch and steer sweeps in the browser.

    Serves on 127.0.0.1 with your own kubeconfig, and prints the URL. Ctrl-C stops it, and the sweeps go on.
    """
    from rlsweep.server import serving

    # Reading a large sweep makes millions of objects that stay, and would start a collection every 700.
    gc.set_threshold(100_000)
    with serving.ui(**options) as served:
        show(served.url)
        say("Whoever has this URL can act as you from this machine. Ctrl-C stops the UI, but not the sweeps.")
        served.wait()
