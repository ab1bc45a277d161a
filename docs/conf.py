"""Sphinx's settings, for `make docs`. Nothing here uses the network."""

from typing import Any

import ogive

project = "ogive"
release = ogive.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
nitpicky = True
myst_heading_anchors = 3

default_role = "code"  # a docstring's `name`
add_module_names = False
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # they name private types; the docstrings give shapes instead
numpydoc_show_class_members = False


def skip_foreign(app: Any, what: str, name: str, member: Any, skip: bool, options: Any) -> Any:
    """Leave out what errors and estimators inherit from Python and scikit-learn."""
    function = getattr(member, "fget", member)
    is_foreign = not (getattr(function, "__module__", None) or "").startswith("ogive")
    return True if is_foreign and name != "metadata" else None


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", skip_foreign)
