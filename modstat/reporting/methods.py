"""The report's account of the analysis: in words, in references and in code."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from modstat.genesets.result import SetResult
from modstat.models.fit import ModelResult
from modstat.permutation.result import SamResult
from modstat.results.result import Result

_LIBRARIES = ("modstat", "numpy", "scipy", "pandas", "numba", "plotly")
_BH = "Benjamini and Hochberg (1995), JRSS B 57:289."
_TREAT = "McCarthy and Smyth (2009), Bioinformatics 25:765."


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."


def _describe(results: Sequence[Result], fdr: float) -> Iterator[str]:
    """Of one result, or of several questions to one model."""
    result = results[0]
    rows = f"{len(result.genes):,} {result.row_name}s"
    if isinstance(result, ModelResult) and result.source:
        yield (
            f"A model with the design {result.fit.design.text} was fitted to each of {rows} in "
            f"{result.n_samples:,} samples ({result.fit.title})."
        )
    else:
        samples = "" if isinstance(result, SetResult) else f" in {result.n_samples:,} samples"
        yield f"The analysis covers {rows.replace(' sets', ' gene sets')}{samples}."
    for prior in (own.prior for own in results if own.prior is not None):
        yield f"Variances were moderated by empirical Bayes ({prior.describe()})."
    tests: dict[tuple[str, str | None], list[str]] = {}
    for own in results:
        for part in own.parts:
            tests.setdefault((part.test or own.method, part.reason), []).append(part.name)
    for (test, reason), names in tests.items():
        asked = "; ".join(names) if len(names) < 7 else f"{len(names)} comparisons"
        yield _sentence(
            f"The test for {asked} was {test}" + (f", since {reason}" if reason else "")
        )
    if any(part.is_shrunken for own in results for part in own.parts):
        yield "Effects were shrunken by empirical Bayes, which leaves the p-values as they were."
    if isinstance(result, SamResult):
        yield (
            f"The false discovery rate was estimated from {result.n_permutations:,} relabellings, "
            f"with s₀ = {result.s0:.3g}, and controlled at {100 * fdr:g}%."
        )
    else:
        yield (
            "P-values were adjusted within each comparison by the method of Benjamini and "
            f"Hochberg, and the false discovery rate controlled at {100 * fdr:g}%."
        )
    yield from (_sentence(note) for own in results for note in own.notes)


def paragraphs(results: Sequence[Result], steps: Sequence[str], fdr: float) -> list[str]:
    """The steps taken, and a paragraph for each model, other test, or test of gene sets."""
    together: dict[object, list[Result]] = {}
    for result in results:
        key: object = id(getattr(result, "source", None) or result)
        key = (result.method, len(result.genes)) if isinstance(result, SetResult) else key
        together.setdefault(key, []).append(result)
    texts = [" ".join(map(_sentence, steps))]
    texts += [" ".join(dict.fromkeys(_describe(own, fdr))) for own in together.values()]
    return list(dict.fromkeys(filter(None, texts)))


def references(results: Sequence[Result]) -> list[tuple[str, str]]:
    """What each function that was called rests on, as its docstring gives it."""
    found = {
        name: text
        for result in results
        for step in result.history
        for name, text in step.references
        if text
    }
    if any(isinstance(result, ModelResult) and result.options.threshold for result in results):
        found["threshold"] = _TREAT
    if not all(isinstance(result, SamResult) for result in results):
        found["FDR"] = _BH
    return list(found.items())


def script(results: Sequence[Result]) -> str:
    """Python that repeats the results. A result starts from the last lines that it shares."""
    lines, inputs = list[str](), dict[str, None]()
    # What each variable holds so far, as the steps that made it.
    held: dict[str, tuple[object, ...]] = {}
    for result in results:
        history = result.history
        done = [i for i, step in enumerate(history) if held.get(step.variable) == history[: i + 1]]
        if not done and history and "data" in held and "data" in history[0].inputs:
            lines += ["", "# Start again from your own data."]
        for position in range(max(done, default=-1) + 1, len(history)):
            step = history[position]
            held[step.variable] = history[: position + 1]
            inputs.update(dict.fromkeys(step.inputs))
            lines.append(str(step))
    if not lines:
        return ""
    supply = [f"# Supply your own: {', '.join(inputs)}"] if inputs else []
    return "\n".join(["import modstat as ms", "", *supply, *lines])


def versions() -> str:
    import modstat

    found = (modstat.__version__ if name == "modstat" else version(name) for name in _LIBRARIES)
    libraries = (f"{name} {number}" for name, number in zip(_LIBRARIES, found, strict=True))
    return ", ".join([*libraries, f"Python {platform.python_version()}"])
