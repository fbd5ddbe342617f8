"""Settings of the manual. Build it with ``./dev docs``."""

import importlib.metadata

from sphinx.ext.napoleon import GoogleDocstring

project = "numba-vulkan"
release = importlib.metadata.version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
default_role = "py:obj"
myst_enable_extensions = ["colon_fence"]
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False


def read_google_style(app, what, name, obj, options, lines):
    # The napoleon extension would also take all before an attribute's first colon for its type.
    if what in ("class", "function", "method"):
        lines[:] = GoogleDocstring(lines).lines()


def setup(app):
    app.connect("autodoc-process-docstring", read_google_style)
