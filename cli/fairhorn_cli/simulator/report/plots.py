"""Plots as inline SVG, so that the page needs no script and no other file."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from math import floor, inf, log10

from fairhorn_cli.terminal import printable

from .tables import length

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999")
_BUCKETS = 160
_WIDTH, _HEIGHT = 540, 220
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 516, 12, 194
_TIME_STEPS = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200)


def text(words: str) -> str:
    return html.escape(printable(words))


def averages(spells: Iterable[tuple[float, float, float]], duration: float) -> list[float]:
    """The mean, in each of equal parts of `duration`, of the heights of (start, end, height) added up."""
    changes = [0.0] * (_BUCKETS + 2)
    for start, end, height in spells:
        for moment, change in ((start, height), (end, -height)):
            bucket, part = divmod(min(moment / duration, 1.0) * _BUCKETS, 1)
            changes[int(bucket)] += change * (1 - part)
            changes[int(bucket) + 1] += change * part
    return [max(level, 0.0) for level in accumulate(changes[:_BUCKETS])]


def over_time(
    title: str,
    series: Mapping[str, Sequence[float]],
    duration: float,
    *,
    percent: bool,
    stacked: bool = False,
) -> str:
    levels = list(series.values())
    if stacked:
        levels = list(accumulate(levels, lambda below, own: [a + b for a, b in zip(below, own, strict=True)]))
    highest = 1.0 if percent else max(1.0, *map(max, levels))
    step = 0.25 if percent else _round_step(highest / 4)
    ticks = _ticks(step, highest + step * 0.999)

    def y(level: float) -> float:
        return _BOTTOM - level / ticks[-1] * (_BOTTOM - _TOP)

    parts = [_time_axis(duration, lambda at: _LEFT + at / duration * (_RIGHT - _LEFT), _TOP, _BOTTOM)]
    for tick in ticks:
        parts.append(f'<path class="grid" d="M{_LEFT} {y(tick):.1f}H{_RIGHT}"/>')
        parts.append(_label(_LEFT - 6, y(tick) + 4, f"{tick:.0%}" if percent else f"{tick:g}", "end"))
    floor_line = f"V{_BOTTOM}" if stacked else ""  # an area is closed, and a line ends where it is
    width = (_RIGHT - _LEFT) / _BUCKETS
    for colour, own in reversed(list(zip(COLOURS, levels, strict=False))):
        steps = "".join(f"V{y(level):.1f}h{width:.3f}" for level in own)
        paint = f'fill="{colour}"' if stacked else f'fill="none" stroke="{colour}" stroke-width="1.5"'
        parts.append(f'<path {paint} d="M{_LEFT} {_BOTTOM}{steps}{floor_line}"/>')
    return _figure(title, series, parts, _HEIGHT)


def bars(title: str, runs: Sequence[str], rows: Mapping[str, Sequence[float | None]]) -> str:
    """Lengths of time: for each row, a bar for each run. An infinite one runs off the scale."""
    longest = max([1.0, *(each or 0.0 for row in rows.values() for each in row if each != inf)])
    left, row_height = 140, 16 * len(runs) + 10
    bottom = _TOP + row_height * len(rows)

    def x(seconds: float) -> float:
        return _RIGHT - 36 if seconds == inf else left + seconds / longest * (_RIGHT - 70 - left)

    parts = [_time_axis(longest, x, _TOP, bottom)]
    for place, (name, row) in enumerate(rows.items()):
        top = _TOP + 5 + place * row_height
        parts.append(
            _label(left - 8, top + 8 * len(runs) + 3, name if len(name) < 21 else f"…{name[-19:]}", "end")
        )
        for number, seconds in enumerate(row):
            y, end = top + 16 * number, x(seconds or 0)
            parts.append(f'<path fill="{COLOURS[number]}" d="M{left} {y}H{end:.1f}v13H{left}"/>')
            parts.append(_label(end + 4, y + 11, "-" if seconds is None else length(seconds), "start"))
    return _figure(title, runs, parts, bottom + _HEIGHT - _BOTTOM)


def _round_step(least: float) -> float:
    power = 10.0 ** floor(log10(max(least, 1)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _ticks(step: float, most: float) -> list[float]:
    return [step * number for number in range(int(most / step) + 1)]


def _time_axis(duration: float, x: Callable[[float], float], top: float, bottom: float) -> str:
    least = duration / 7
    step = next((step for step in _TIME_STEPS if step >= least), 0) or 86400 * _round_step(least / 86400)
    return "".join(
        f'<path class="grid" d="M{x(at):.1f} {top}V{bottom}"/>'
        + _label(x(at), bottom + 17, length(at), "middle")
        for at in _ticks(step, duration)
    )


def _label(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text(words)}</text>'


def _figure(title: str, names: Iterable[str], parts: list[str], height: float) -> str:
    legend = "".join(
        f'<span><i style="background:{colour}"></i>{text(name)}</span>'
        for colour, name in zip(COLOURS, names, strict=False)
    )
    return (
        f"<figure><figcaption>{text(title)}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{text(title)}">{"".join(parts)}</svg>'
        f'<div class="legend">{legend}</div></figure>'
    )
