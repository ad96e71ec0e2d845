"""What the data checks found, in words that a terminal and a report share."""

from collections.abc import Sequence

from fewlabel.checks.records import Checks, Duplicates, MissingBox, Outlier, Suspect
from fewlabel.text import listed, shown

_LISTED = 5  # of each kind, on a terminal
_NAMED = 4  # images of one picture or group

Finding = Duplicates | Suspect | MissingBox | Outlier


def findings_of(checks: Checks) -> dict[str, Sequence[Finding] | None]:
    """Return the findings by title. None stands for a check that was not made."""
    return {
        "Leaks between splits": checks.leaks,
        "Duplicates": checks.duplicates,
        "Doubtful labels": checks.wrong_labels,
        "Probably missing boxes": checks.missing_boxes,
        "Outliers": checks.outliers,
    }


def described(finding: Finding) -> tuple[str, str]:
    """Return which images a finding concerns, and what is the matter."""
    if isinstance(finding, Duplicates):
        matter = f"in {' and '.join(dict.fromkeys(finding.splits))}"
        if finding.group is not None:
            matter = f"the group {finding.group} is {matter}"
        elif finding.disagree:
            matter += f", labeled {' and '.join(dict.fromkeys(filter(None, finding.labels)))}"
        return listed(finding.names, _NAMED), matter
    if isinstance(finding, Outlier):
        return finding.name, f"{finding.distance:.1f} times the usual distance from the others"
    labeled = f"labeled {finding.label}, " if isinstance(finding, Suspect) else ""
    where = " at [{:.0f}, {:.0f}, {:.0f}, {:.0f}]".format(*finding.box) if finding.box else ""
    return finding.name, f"{labeled}likely {finding.likely}{where} ({finding.confidence:.0%})"


def checks_text(checks: Checks) -> str:
    """Return the first findings of each kind, for a terminal."""
    lines = []
    for title, findings in findings_of(checks).items():
        if findings is None:
            continue
        count = f"{len(findings):,}" if findings else "none"
        if findings and isinstance(findings[0], Suspect):
            count += f", of which {checks.probably_wrong:,} probably wrong"
        lines.append(f"{title}: {count}")
        lines += [f"  {': '.join(described(finding))}" for finding in findings[:_LISTED]]
        if len(findings) > _LISTED:
            lines.append(f"  and {len(findings) - _LISTED:,} more: see -o report.html, or --json")
    return "\n".join(map(shown, lines + checks.notes))
