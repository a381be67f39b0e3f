"""The real files, as features and labels. docs/drift.md says where they are published."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Task = tuple[NDArray, NDArray]


def read(path: Path) -> NDArray:
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


def with_intercept(*columns: NDArray) -> NDArray:
    return np.column_stack([np.ones(len(columns[0])), *columns])


def harmonics(time_of_year: NDArray) -> list[NDArray]:
    """Two yearly waves, rounded so that sin(pi) is zero."""
    angles = [2 * np.pi * k * time_of_year for k in (1, 2)]
    return [wave(angle).round(9) for angle in angles for wave in (np.sin, np.cos)]


def weekly(folder: Path) -> Task:
    rows = read(folder / "france_weekly_load.csv")
    plain = (rows[name] for name in ("Load1", "Temp", "Temp1", "IPI"))
    cold = np.maximum(15 - rows["Temp"], 0)
    return with_intercept(*plain, cold, *harmonics(rows["NumWeek"])), rows["Load"]


def daily(folder: Path) -> Task:
    rows = read(folder / "france_daily_load.csv")
    plain = (rows[name] for name in ("Load48", "Load336", "DLS", "T_national"))
    cold = np.maximum(15 - rows["T_national_s95"], 0)
    weekdays = (rows["WeekDays"] == day for day in np.unique(rows["WeekDays"])[1:])
    return with_intercept(*plain, cold, *weekdays, *harmonics(rows["toy"])), rows["Load"]


def victoria(folder: Path) -> Task:
    """One half hour of each day, in the early evening."""
    rows = read(folder / "vic_elec.csv")[36::48]
    days = np.array([time[:10] for time in rows["time"]], "M8[D]")
    weekend = (np.is_busday(days, weekmask=day) for day in ("Sat", "Sun"))
    heat = np.maximum(rows["temperature"] - 20, 0)
    return with_intercept(rows["temperature"], heat, rows["holiday"], *weekend), rows["demand"]


def experts(folder: Path) -> tuple[NDArray, NDArray, NDArray]:
    """The 65 forecasts, the load, and the grid operator's own forecast."""
    rows = read(folder / "france_experts.csv")
    forecasts = np.column_stack([rows[name] for name in (rows.dtype.names or ())[3:]])
    return forecasts, rows["Load"], rows["Forecast_RTE_dayahead"]
