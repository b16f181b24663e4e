"""The methods paragraph of a report, with the works that it cites."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from moda_jax.report.sentences import Json, level_text, part_read, percent, ratio, records_of

if TYPE_CHECKING:
    from moda_jax.estimands.measurement import Provenance
    from moda_jax.report.findings import Findings

_REFERENCES = {
    "Angelopoulos et al. 2023": "Angelopoulos, A. N., Duchi, J. C., and Zrnic, T. (2023). PPI++: "
    "Efficient prediction-powered inference. arXiv:2311.01453.",
    "Bell and McCaffrey 2002": "Bell, R. M., and McCaffrey, D. F. (2002). Bias reduction in "
    "standard errors for linear regression with multi-stage samples. Survey Methodology, 28(2), "
    "169-181.",
    "Egami et al. 2023": "Egami, N., Hinck, M., Stewart, B. M., and Wei, H. (2023). Using "
    "imperfect surrogates for downstream inference: Design-based supervised learning for social "
    "science applications of large language models. NeurIPS 36. arXiv:2306.04746.",
    "Fay and Herriot 1979": "Fay, R. E., and Herriot, R. A. (1979). Estimates of income for small "
    "places: An application of James-Stein procedures to census data. Journal of the American "
    "Statistical Association, 74(366), 269-277.",
    "Newcombe 1998": "Newcombe, R. G. (1998). Interval estimation for the difference between "
    "independent proportions: Comparison of eleven methods. Statistics in Medicine, 17(8), "
    "873-890.",
    "Wilson 1927": "Wilson, E. B. (1927). Probable inference, the law of succession, and "
    "statistical inference. Journal of the American Statistical Association, 22(158), 209-212.",
    "Zrnic and Candès 2024": "Zrnic, T., and Candès, E. J. (2024). Active statistical inference. "
    "ICML 41. arXiv:2403.03208.",
}
_MOST_VALIDATED = 5


class Methods(NamedTuple):
    paragraph: str
    references: list[str]


def methods_of_adaptation(estimates: Json, provenance: Provenance) -> Methods:
    records, settings = records_of(estimates), estimates["settings"]
    if not (labelled := max(each["labelled"] for each in records.values())):
        return _cited(
            [
                _on_model(estimates, provenance),
                "No random sample was labelled, so the figures are uncorrected predictions.",
            ]
        )
    has_differences = any(each["differences"] for each in records.values())
    return _cited(
        [
            *_on_measuring(estimates, records, provenance, settings, labelled),
            *_on_shares(estimates, has_differences),
            "They allow for the labelling, and describe the texts at hand.",
            *_on_weights(settings),
        ]
    )


def methods_of_findings(findings: Findings) -> Methods:
    facts, adapted = findings.facts, findings.adapted
    settings = {**adapted["settings"], "probability_column": facts["probability_column"]}
    sentences = [
        *_on_measuring(adapted, findings.records, findings.provenance, settings, facts["labelled"])
    ]
    if findings.is_regression:
        sentences += _on_regression(facts)
    else:
        sentences += _on_shares(facts, "differences" in findings.tables)
        sample = f"and for the texts being a sample of clusters ({facts['cluster']})"
        scope = sample if facts["cluster"] else "and describe the texts at hand"
        sentences.append(f"They allow for the labelling, {scope}.")
        if facts["time"]:
            sentences.append(
                f"Curves by {facts['period']} are small-area estimates (Fay and Herriot 1979): the "
                "smoothed mean prediction, corrected by a Gaussian process fitted to the labels. "
                "Their bands are pointwise, and model-based."
            )
    if facts["unit"]:
        sentences.append(f"Texts were first averaged within each {facts['unit']}.")
    if left_out := "; ".join(f"{n:,} {reason}" for reason, n in facts["left_out"].items()):
        sentences.append(f"Some texts were left out: {left_out}.")
    return _cited([*sentences, *_on_weights(facts)])


def _cited(sentences: Iterable[str]) -> Methods:
    paragraph = " ".join(sentences)
    return Methods(paragraph, [full for short, full in _REFERENCES.items() if short in paragraph])


def _on_model(estimates: Json, provenance: Provenance) -> str:
    return (
        f"We measured {estimates['rows']:,} texts with Moda {estimates['versions']['moda']}, "
        f"using {provenance.model}."
    )


def _on_measuring(
    estimates: Json, records: Json, provenance: Provenance, settings: Json, labelled: int
) -> Iterator[str]:
    yield _on_model(estimates, provenance)
    strata = re.search(r"(?:rows|\)) by (.+)", settings["sample_plan"] or "")
    how = [
        *([f"drawn as whole clusters ({settings['cluster']})"] if settings["cluster"] else []),
        *([f"stratified by {strata[1]}"] if strata else []),
        *(["drawn with known, unequal probabilities"] if settings["probability_column"] else []),
    ]
    if any(each.get("targeted") for each in records.values()):
        how.append(
            "drawn in rounds with known probabilities, which were larger where the model was less "
            "sure (after Zrnic and Candès 2024), and weighted by their inverses"
        )
    skipped = max(each["skipped"] for each in records.values())
    yield f"The labels are those of a random sample of {', '.join([f'{labelled:,} texts', *how])}."
    if settings["assume_random"]:
        yield "That they are random was assumed, and not checked."
    if skipped:
        yield f"Another {skipped:,} were skipped, and the intervals cover any labels for them."
    yield "The model was fitted to these labels, and each labelled text was predicted out of fold."
    if read := part_read(estimates):
        yield (
            f"Its encoder read {read:,} texts, the labelled ones and random others, and a word "
            "model predicted the rest. Estimates allow for this two-phase sample."
        )
    for name, record in [*records.items()] if len(records) <= _MOST_VALIDATED else ():
        if metrics := record["metrics"] and record["metrics"]["after"]:
            kappa, correlation = (
                (metrics.get(k) or {}).get("estimate") for k in ("kappa", "correlation")
            )
            skill = f"correlation with the ratings was {ratio(correlation)}"
            if "accuracy" in metrics:
                accuracy = percent(metrics["accuracy"]["estimate"], 0)
                skill = f"accuracy was {accuracy} (kappa {ratio(kappa)})"
            whose = "the combined predictions'" if record["metrics"].get("encoder") else "its"
            yield f"{whose.capitalize() if name == 'label' else f'For {name}, {whose}'} {skill}."
        if (agreement := record["agreement"]) and agreement["krippendorff_alpha"] is not None:
            alpha = ratio(agreement["krippendorff_alpha"])
            yield f"Krippendorff's alpha among {agreement['coders']} coders was {alpha}."


def _on_shares(settings: Json, has_differences: bool) -> Iterator[str]:
    yield (
        "Shares and means were corrected with the labels by prediction-powered inference "
        "(Angelopoulos et al. 2023)."
    )
    yield (
        f"Their {level_text(settings)} intervals are score intervals (Wilson 1927)"
        f"{', combined for differences (Newcombe 1998)' * has_differences}."
    )


def _on_regression(facts: Json) -> Iterator[str]:
    effects = " and ".join(facts["fixed_effects"])
    absorbed = f", with fixed effects for {effects}," * bool(effects)
    family, formula = facts["family"].replace("poisson", "Poisson"), facts["formula"].strip()
    yield (
        f"We fitted the {family} model {formula}{absorbed} "
        "by design-based supervised learning (Egami et al. 2023): its estimating equation uses "
        "predictions for all texts, calibrated out of fold on the model's other variables, and is "
        "corrected by their errors on the labelled texts."
    )
    if facts["by_words"]:
        yield "This regression uses the word model's predictions alone."
    if alone := ", ".join(facts["from_labels"]):
        yield f"For {alone}, the fit to the labelled texts alone was more precise, and is reported."
    kind = "heteroskedasticity-robust"
    if facts["cluster"]:
        kind = f"clustered by {facts['cluster']} ({facts['clusters']:,} clusters)"
    yield (
        f"Standard errors are {kind}, and allow both for the labelling and for the sampling of "
        f"texts. The {level_text(facts)} intervals and p-values use Student's t, with an "
        "approximate correction for leverage and effective degrees of freedom (after Bell and "
        "McCaffrey 2002)."
    )


def _on_weights(settings: Json) -> Iterator[str]:
    if settings["weight_column"]:
        yield f"All estimates use the survey weights in {settings['weight_column']}."
