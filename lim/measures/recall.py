"""The curves of free recall, for your own tables."""

from lim.instruments.recall.curves import curve, lag_crp, pfr, spc, transitions
from lim.instruments.recall.events import Recalls, score_events

__all__ = ["Recalls", "curve", "lag_crp", "pfr", "score_events", "spc", "transitions"]
