"""Print docs/api.md, the reference built from the docstrings."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Any

import meanmap

TOPICS = {
    "kernels": "Kernels",
    "tabular": "Tables",
    "distances": "Distances",
    "hypothesis_tests": "Tests",
    "results": "Results of tests",
    "rules": "Rules on Gram matrices",
    "embedding": "Embeddings",
    "conditional": "Conditional embeddings",
    "scoring": "Scorers",
    "markov": "Markov chains",
    "hmm": "Hidden Markov models",
    "runtime": "Threads and progress",
    "plot": "Plots",
    "distributed": "Dask",
}


def convert_inline_markup(text: str) -> str:
    """Convert reStructuredText literals and literal blocks to Markdown."""
    return re.sub(r"::$", ":", text.replace("``", "`").replace("|", r"\|"), flags=re.M).strip()


def render_docstring(docstring: str) -> Iterator[str]:
    summary, *sections = re.split(r"^(\w+)\n-+\n", docstring, flags=re.M)
    yield convert_inline_markup(summary)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
            continue
        items = []
        for term, text in re.findall(r"^(\S.*)\n?((?: +.*\n?)*)", body, flags=re.M):
            name, _, type_name = term.partition(" : ")
            label = f"`{name}` ({type_name})" if type_name else f"`{name}`"
            items.append(
                f"- {label}: {convert_inline_markup(' '.join(text.split()))}".removesuffix(": ")
            )
        yield f"**{title}**\n\n" + "\n".join(items)


def format_signature(value: Any) -> str:
    parameters = inspect.signature(value).parameters.values()
    unannotated = [
        p.replace(annotation=p.empty) for p in parameters if p.name != "self" and p.name[0] != "_"
    ]
    return str(inspect.Signature(unannotated))


def render_entry(name: str, value: Any, level: int = 3) -> Iterator[str]:
    is_property = isinstance(value, property | cached_property)
    is_user_callable = not (inspect.isabstract(value) or name.endswith(("Result", "Change")))
    yield f"{'#' * level} {name}"
    if is_user_callable and not is_property:
        yield f"`{name}{format_signature(value)}`"
    yield from render_docstring(inspect.cleandoc(value.__doc__))
    for member, attribute in vars(value).items() if inspect.isclass(value) else ():
        is_method_or_property = inspect.isfunction(attribute) or isinstance(
            attribute, property | cached_property
        )
        if (
            is_method_or_property
            and attribute.__doc__
            and (member == "__call__" or not member.startswith("_"))
        ):
            yield from render_entry(f"{name}.{member}", attribute, level + 1)


def render_page() -> Iterator[str]:
    yield "# API reference"
    yield (
        "`make docs` builds this page from the docstrings. Every name is importable from "
        "`meanmap`, and the examples assume `import meanmap` and `import numpy as np`."
    )
    yield " · ".join(f"[{t}](#{t.lower().replace(' ', '-')})" for t in TOPICS.values())
    public = {name: getattr(meanmap, name) for name in meanmap.__all__}
    for module_name in ("plot", "distributed"):
        module = getattr(meanmap, module_name)
        public |= {f"{module_name}.{name}": getattr(module, name) for name in module.__all__}

    def get_topic(name: str) -> str:
        return str(public[name].__module__).split(".")[1]

    for key, names in groupby(
        sorted(public, key=lambda n: list(TOPICS).index(get_topic(n))), get_topic
    ):
        yield f"## {TOPICS[key]}"
        yield convert_inline_markup(getattr(meanmap, key).__doc__)
        for name in names:
            yield from render_entry(name, public[name])


if __name__ == "__main__":
    print(*render_page(), sep="\n\n")
