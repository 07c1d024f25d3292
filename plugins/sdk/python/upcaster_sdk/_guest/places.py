"""Where `upcaster build` mounts things while it imports the plugin."""

SOURCE = "/0/"
PACKAGES = "/1/"
SDK = SOURCE + "upcaster_sdk/"
# If the plugin cannot be imported, the build shows this file.
REPORT = "/2/report.txt"


def is_authors(path: str) -> bool:
    return path.startswith(SOURCE) and not path.startswith(SDK)
