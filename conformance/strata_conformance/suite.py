"""The test class that a plugin's tests inherit."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pytest

from strata_adapters import StrataError
from strata_conformance.behaviours import BEHAVIOURS
from strata_conformance.lab import Lab
from strata_conformance.pytest_plugin import PROPERTY
from strata_conformance.subject import Subject


class ConformanceSuite:
    """Subclass it as `Test…`, with a fixture `subject` that gives a `Live` or a `Generated`."""

    @pytest.mark.parametrize("behaviour", BEHAVIOURS)
    def test_behaviour(
        self, subject: Subject, behaviour: str, tmp_path: Path, record_property: Callable[[str, object], None]
    ) -> None:
        assert subject.gaps.keys() <= BEHAVIOURS.keys(), "a gap names no behaviour"
        gap = subject.gaps.get(behaviour)
        with closing(Lab(subject, tmp_path)) as lab:
            about = {
                "plugin": lab.dialect.name,
                "level": subject.level,
                "service": subject.service,
                "real": subject.real,
            }
            subject.stood_in_for.clear()
            try:
                BEHAVIOURS[behaviour](lab)
            except (StrataError, AssertionError) as error:
                if gap and (isinstance(error, StrataError) or not subject.real):
                    pytest.xfail(gap)
                raise
            finally:
                own = {"behaviour": behaviour, "gap": gap, "replaced": sorted(subject.stood_in_for)}
                record_property(PROPERTY, about | own)
        assert gap is None, "this behaviour holds, so it is no gap"
