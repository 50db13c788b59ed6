"""Writing a person's word on a candidate into its folder, its report and its MLflow run."""

from pathlib import Path

from adaptctl.artifacts.description import Description
from adaptctl.artifacts.layout import DESCRIPTION_FILE, REPORT_FILE, SITE_DATA_FILE
from adaptctl.data.site import SiteRecord
from adaptctl.outputs import replacing
from adaptctl.reports.page import restate_verdict
from adaptctl.tracking.run import Run


def write_decision(folder: Path, decided: Description) -> None:
    with replacing(folder / DESCRIPTION_FILE) as draft:
        decided.write(draft)


def show_decision(folder: Path, decided: Description, run: Run) -> None:
    if (folder / REPORT_FILE).is_file() and (folder / SITE_DATA_FILE).is_file():
        restate_verdict(folder / REPORT_FILE, decided, SiteRecord.read(folder / SITE_DATA_FILE).spot_check)
    if decided.adaptation:
        run.revise(decided.adaptation.run_id, str(decided.lineage[-1].verdict), folder / REPORT_FILE)
    run.artifacts(folder / DESCRIPTION_FILE)
