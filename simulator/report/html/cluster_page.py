"""The page of `watch --all-groups`: each group's own page, behind one chooser."""

from dataclasses import replace

from simulator.audit.wording import name_skipped
from simulator.report.html.diagnosis_page import page_of_diagnosis
from simulator.report.html.page import STATUS_TONES, Page, verdict_on_groups
from simulator.watch import ClusterWatch


def page_of_cluster(cluster: ClusterWatch) -> Page:
    watches = list(cluster.watches.values())
    pages = [page_of_diagnosis(watch) for watch in watches]
    worst = {w.group: w.violations or w.hazards for w in watches if w.status == cluster.status}
    skipped = [f"not judged ({name_skipped(cluster.skipped)})"] if cluster.skipped else []
    return Page(
        command="watch",
        title="all groups",
        subtitle=pages[0].subtitle,
        verdict=verdict_on_groups(cluster.status, worst),
        tone=STATUS_TONES[cluster.status],
        sections=[
            replace(page.sections[0], status=watch.status)
            for watch, page in zip(watches, pages, strict=True)
        ],
        notes=[*cluster.notes, *watches[0].notes[:1], *skipped],
    )
