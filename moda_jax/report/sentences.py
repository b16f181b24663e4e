"""Figures and results in words."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

Json = Mapping[str, Any]

_RARE_SHARE, _POOR_RECALL = 0.15, 0.35


def percent(share: float | None, digits: int = 1) -> str:
    """
    >>> percent(0.3127), percent(None)
    ('31.3%', '-')
    """
    return "-" if share is None else f"{100 * share:z.{digits}f}%"


def ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:z.2f}"


def with_interval(interval: Json | None, *, as_percent: bool = True, digits: int = 2) -> str:
    """
    >>> with_interval({"estimate": 0.31, "low": 0.27, "high": 0.35})
    '31.0% (27.0 to 35.0)'
    """
    if interval is None:
        return "-"
    estimate, low, high = (interval[key] for key in ("estimate", "low", "high"))
    if not as_percent:
        ends = "" if low is None else f" ({low:z,.{digits}f} to {high:z,.{digits}f})"
        return f"{estimate:z,.{digits}f}{ends}"
    return percent(estimate) + ("" if low is None else f" ({100 * low:z.1f} to {100 * high:z.1f})")


def digits_for(record: Json) -> int:
    """The decimals that show a thousandth or so of a rating's scale."""
    low, high = record["scale"]
    return max(0, 2 - math.floor(math.log10(high - low)))


def on_scale(record: Json, interval: Json | None) -> str:
    return with_interval(interval, as_percent=False, digits=digits_for(record))


def records_of(estimates: Json) -> Mapping[str, Json]:
    """Each variable's record by its name, whether there is one or there are several."""
    return estimates.get("variables") or {estimates["name"]: estimates}


def level_text(estimates: Json) -> str:
    return f"{100 * estimates['level']:g}%"


def headline(estimates: Json) -> str:
    """The result as sentences for a paper. They name the three largest classes."""
    weights = estimates.get("settings", {}).get("weight_column")
    weighted = f"All figures are weighted by {weights}." * bool(weights)
    return " ".join(filter(None, [_headline(estimates), _on_part_read(estimates), weighted]))


def part_read(estimates: Json) -> int | None:
    """The number of rows that the encoder read, if it did not read them all."""
    read = estimates.get("read_by_encoder")
    return None if read == estimates["rows"] else read


def _on_part_read(estimates: Json) -> str:
    """What `--encoder_rows` changed, if anything."""
    if not (read := part_read(estimates)):
        return ""
    own = (estimates.get("metrics") or {}).get("encoder") or {}
    skill = (
        "accuracy" in own and f" ({percent(own['accuracy']['estimate'], 0)} accurate on its own)"
    )
    return (
        f"The encoder read {read:,} of the texts{skill or ''}, and a word model predicted the rest."
    )


def _headline(estimates: Json) -> str:
    if "variables" in estimates:
        records = estimates["variables"].values()
        labelled = max(each["labelled"] for each in records)
        how = f"corrected with {labelled:,} labels" if labelled else "uncorrected"
        return f"{len(records):,} variables, measured on {estimates['rows']:,} texts and {how}."
    if "mean" in estimates:
        return _on_rating(estimates)
    ranked = sorted(estimates["shares"].items(), key=lambda item: -item[1]["estimate"])[:3]
    subject = f"Of these {estimates['rows']:,} texts, "
    if not estimates["corrected"]:
        parts = [f"{percent(share['estimate'], 0)} {name}" for name, share in ranked]
        return f"{subject}the model calls {_joined(parts)}; no random labels correct or check this."

    accuracy, labelled, baseline = (estimates[key] for key in ("accuracy", "labelled", "baseline"))
    is_census = labelled == estimates["rows"]
    scorer = "predictions that are" if estimates["metrics"].get("encoder") else "a model that is"
    by_model = f"{scorer} {percent(accuracy['estimate'], 0)} accurate here"
    if is_census:
        parts = [f"{percent(share['estimate'], 0)} are {name}" for name, share in ranked]
        result = f"{subject}all of them labelled, {_joined(parts)}"
        result += f", with {by_model}" * baseline["beaten"]
    else:
        notes = [f"{level_text(estimates)} interval ", "", ""]
        parts = [
            f"{percent(share['estimate'], 0)} are {name} ({note}{_ends(share)})"
            for note, (name, share) in zip(notes, ranked, strict=False)
        ]
        labels = "1 label" if labelled == 1 else f"{labelled:,} labels"
        if estimates["skipped"]:
            labels += f" ({estimates['skipped']:,} more skipped)"
        how = f"by {by_model} ({_ends(accuracy)}), corrected with" if baseline["beaten"] else "from"
        result = f"{subject}{_joined(parts)}, {how} {labels}"

    sentences = [f"{result}."]
    if not baseline["beaten"]:
        sentences.append(
            f"{_whose(estimates)} predictions add nothing: they do no better than always answering "
            f"{baseline['answer']} ({percent(baseline['accuracy'], 0)} right)."
        )
    return " ".join([*sentences, *_on_rare_classes(estimates)])


def _whose(record: Json) -> str:
    """After `--encoder_rows`, most predictions are the word model's."""
    return "The word model's" if record["metrics"].get("encoder") else "The model's"


def worth_sentence(record: Json) -> str:
    """What the labels were worth. A result from before version 0.7 does not say."""
    if not (worth := record.get("worth")):
        return ""
    subject = "mean is" if "mean" in record else "shares are"
    text = (
        f"Each label was worth {worth['per_label']:.1f}: the {subject} as precise as from "
        f"{worth['labels']:,} random labels and no model."
    )
    if by_class := worth["by_class"]:
        least, most = (end(by_class, key=by_class.get) for end in (min, max))
        text += (
            f" That runs from {by_class[least]:.1f} for {least} to {by_class[most]:.1f} for {most}."
        )
    return text


def _on_rating(record: Json) -> str:
    (low, high), mean = record["scale"], on_scale(record, record["mean"])
    subject = (
        f"In these {record['rows']:,} texts, the mean {record['name']} from {low:g} to {high:g}"
    )
    if not record["corrected"]:
        return f"{subject} is {mean} by the model; no random labels correct or check this."
    mean = mean.replace("(", f"({level_text(record)} interval ")
    labels = f"{record['labelled']:,} labels"
    labels += f" ({record['skipped']:,} more skipped)" * bool(record["skipped"])
    if not (correlation := record["correlation"]) or correlation["low"] <= 0:
        return f"{subject} is {mean}, from {labels}. {_whose(record)} predictions add nothing."
    return (
        f"{subject} is {mean}, by a model whose correlation with the ratings here is "
        f"{with_interval(correlation, as_percent=False)}, corrected with {labels}."
    )


def _on_rare_classes(estimates: Json) -> Iterator[str]:
    """Accuracy hides classes that are rare or mostly missed. This names the one least found."""
    after, shares = estimates["metrics"]["after"], estimates["shares"]
    rare = [name for name, share in shares.items() if share["estimate"] < _RARE_SHARE]
    counts = dict(zip(shares, map(sum, estimates["confusion"]), strict=True))
    met = [name for name in shares if counts[name]]
    met = [name for name in met if name in rare or after["recall"][name]["estimate"] < _POOR_RECALL]
    if not met:
        if rare:
            yield f"No labelled text is {rare[0]}, so the model's recall of it is unknown."
        return
    name = min(met, key=lambda name: (after["recall"][name]["estimate"], -counts[name]))
    precision, recall = after["precision"][name], after["recall"][name]
    which = f"the rare class {name}" if name in rare else name
    if name in rare and len(rare) > 1:
        which = f"{name}, the least found of {len(rare)} rare classes"
    recalled = f"{percent(recall['estimate'], 0)} ({_ends(recall)}) on {counts[name]:,} labelled"
    precise = "undefined, since no labelled text was predicted so"
    if precision:
        precise = f"{percent(precision['estimate'], 0)} ({_ends(precision)})"
    texts = "text" if counts[name] == 1 else "texts"
    yield f"For {which}, recall is {recalled} {texts}, and precision is {precise}."


def _ends(interval: Json) -> str:
    return f"{100 * interval['low']:.0f}\N{EN DASH}{100 * interval['high']:.0f}"


def shift_headline(summary: Json) -> str:
    first, second = (f"{name} ({texts:,} texts)" for name, texts in summary["groups"].items())
    found = summary["discoveries"]
    return (
        f"Of {summary['tested']:,} words that {first} and {second} share, "
        f"{f'{found:,}' if found else 'none'} {'are' if found > 1 else 'is'} used differently, "
        f"at a false-discovery rate of {percent(summary['false_discovery_rate'], 0)}."
    )


def gold_sentence(gold: Json) -> str:
    return (
        f"Of {gold['listed']:,} gold words, {gold['tested']:,} were tested. The top "
        f"{gold['top']:,} by shift hold {len(gold['found']):,} of them, and the top "
        f"{gold['top']:,} by frequency alone hold {gold['found_by_frequency']:,}."
    )


def _joined(parts: list[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}"
