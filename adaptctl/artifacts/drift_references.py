"""What drift is measured against: the images that a set of weights was made on, wherever they go later.

Rounding shifts features by as much as a moved camera does, and differently on each kind of image. So a
reference has a centre for each precision, and each comes from its own images.
"""

from adaptctl.artifacts.description import VariantName
from adaptctl.artifacts.feature_summary import FeatureSummary
from adaptctl.records import Record, StoredRecord


class Reference(Record):
    summary: FeatureSummary
    """For features in fp32."""
    int8_centre: list[float] | None = None
    """For a trunk whose matrix products are in int8."""

    def in_int8(self) -> FeatureSummary | None:
        return self.summary.replace(centre=self.int8_centre, centre_error=0) if self.int8_centre else None


class References(StoredRecord):
    variants: dict[VariantName, Reference]
