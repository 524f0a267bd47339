"""What the dashboard's routes keep between requests."""

from dataclasses import dataclass, field

from serai.model.chain import Attention, Findings
from serai.model.evaluation import Failure
from serai.model.explanation import Drift, Explanation, Remedies
from serai_workers.api.dashboard.attribute_counts import AttributeCounts
from serai_workers.api.dashboard.batch.endings import EndingsCache
from serai_workers.api.dashboard.current_reasons import CurrentReasons
from serai_workers.api.dashboard.replies import Json
from serai_workers.api.dashboard.slow_cache import SlowResultCache


@dataclass(frozen=True)
class DashboardCaches:
    attribute_counts: AttributeCounts = field(default_factory=AttributeCounts)
    explanations: SlowResultCache[Explanation] = field(default_factory=SlowResultCache)
    remedies: SlowResultCache[Remedies] = field(default_factory=SlowResultCache)
    drift: SlowResultCache[list[Drift]] = field(default_factory=SlowResultCache)
    attention: SlowResultCache[Attention] = field(default_factory=SlowResultCache)
    reasons: CurrentReasons = field(default_factory=CurrentReasons)
    failures: SlowResultCache[dict[str, dict[str, Failure]]] = field(default_factory=SlowResultCache)
    findings: SlowResultCache[Findings] = field(default_factory=SlowResultCache)
    batches: SlowResultCache[Json] = field(default_factory=SlowResultCache)
    endings: EndingsCache = field(default_factory=EndingsCache)
    """Used only on the one thread of `batches`."""
