"""Commands about plugins and the cache."""

from typing import Annotated

import typer
from typer import Argument

from fusionkit.cli import options as o

app = typer.Typer()
cache_app = typer.Typer(help="Inspect or empty the cache.", no_args_is_help=True)
PANEL = "Plugins and the cache"
app.add_typer(cache_app, name="cache", rich_help_panel=PANEL)


@app.command(rich_help_panel=PANEL)
def plugins(
    name: Annotated[str | None, Argument(help="A component or preset to show as TOML.")] = None,
    plugin: o.Plugin = None,
    as_json: o.Json = False,
) -> None:
    """List the components and presets, or show one."""
    from fusionkit.core.component import Table
    from fusionkit.core.registry import Registry
    from fusionkit.workflows.plugins import describe_plugin, list_plugins

    registry = Registry(plugin or ())
    if name:
        text = describe_plugin(name, registry)
        o.show(as_json, {"name": name, "toml": text}, [], text.rstrip())
        return
    rows = list_plugins(registry)
    table = Table(
        "Plugins", ("kind", "name", "origin", "summary"), [[*row.values()] for row in rows]
    )
    o.show(as_json, rows, [table])


@app.command(rich_help_panel=PANEL)
def new_plugin(name: Annotated[str, Argument(help="The package's name, as in my-level.")]) -> None:
    """Write an installable plugin package into ./NAME."""
    from fusionkit.workflows.new_plugin import new_plugin

    o.say(f"Wrote {new_plugin(name)}. Install it with: pip install -e ./{name}")


@cache_app.command()
def info(cache: o.Cache = None, as_json: o.Json = False) -> None:
    """Show where the cache is, and its size."""
    from fusionkit.runtime.cache import Cache

    found = (Cache(cache) if cache else Cache()).info()
    size = f"{found['bytes'] / 1e9:.2f} of {found['limit_gb']:g} GB"
    o.show(as_json, found, [], f"{found['folder']}: {found['entries']:,} entries, {size}.")


@cache_app.command()
def clear(cache: o.Cache = None) -> None:
    """Delete what fusionkit has cached."""
    from fusionkit.runtime.cache import Cache, default_folder

    o.say(f"Freed {Cache(cache or default_folder(), 0).clear() / 1e9:.2f} GB.")
