"""A run, a comparison, an audit or a watch as one HTML page that needs no network.

`*_page` say what to show, `*_chart` what to draw; templates/ lay it out and static/ draws it.
"""

from typing import TYPE_CHECKING, TypeAlias

from simulator.audit import Audit
from simulator.compare import Comparison
from simulator.report.html.audit_page import page_of_audit
from simulator.report.html.comparison_page import page_of_comparison
from simulator.report.html.page import render
from simulator.report.html.run_page import page_of_result
from simulator.result import Result

if TYPE_CHECKING:
    from simulator.diagnosis import Diagnosis
    from simulator.watch import ClusterWatch

Reportable: TypeAlias = "Result | Comparison | Audit | Diagnosis | ClusterWatch"


def to_html(outcome: Reportable) -> str:
    """The page that `--html` writes. For a comparison, the runs that it shows are played again."""
    if isinstance(outcome, Result):
        return render(page_of_result(outcome))
    if isinstance(outcome, Comparison):
        return render(page_of_comparison(outcome))
    if isinstance(outcome, Audit):
        return render(page_of_audit(outcome))
    # These load the network client.
    from simulator.report.html.cluster_page import page_of_cluster
    from simulator.report.html.diagnosis_page import page_of_diagnosis
    from simulator.watch import ClusterWatch

    if isinstance(outcome, ClusterWatch):
        return render(page_of_cluster(outcome))
    return render(page_of_diagnosis(outcome))
