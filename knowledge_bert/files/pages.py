"""Fill in the package's HTML templates, which escape every value."""

import html
from functools import cache
from typing import Any


@cache
def _environment() -> Any:
    import jinja2  # `predict` does not wait for it

    return jinja2.Environment(loader=jinja2.PackageLoader("knowledge_bert", "."), autoescape=True)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def framed(page: str) -> str:
    """A frame keeps a page's style out of the notebook's."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width: 100%; height: 45rem; border: 0"></iframe>'
